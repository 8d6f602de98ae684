// Command controller admits nodes, and makes the servers and etcd's members follow the nodes' roles.
package main

import (
	"keelson.dev/keelson/internal/controller"
	"keelson.dev/keelson/internal/daemon"
)

func main() { daemon.Main(controller.Main) }
