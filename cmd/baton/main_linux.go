// Command baton is the first process of each boot-path container. It runs the real program while it holds that
// component's lock on the node.
package main

import (
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/supervisor"
)

func main() { daemon.Main(supervisor.RunInContainer) }
