// Package version names this build of Keelson.
package version

// Version is set by the linker. It is also the node image's tag and the name of
// baton's directory on a node, so two different builds must not share one.
var Version = "dev"

// Repository is the node image's name without its tag.
const Repository = "localhost/keelson"

// Image returns the name of this build's node image.
func Image() string { return Repository + ":" + Version }
