// Command proxy forwards loopback connections to the cluster's API servers and etcd members.
package main

import (
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/proxy"
)

func main() { daemon.Main(proxy.Main) }
