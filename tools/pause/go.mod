module keelson.dev/keelson/tools/pause

go 1.26.0

tool keelson.dev/keelson/tools/pause
