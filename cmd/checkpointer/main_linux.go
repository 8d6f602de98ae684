// Command checkpointer keeps on a node's disk the pods that it needs to boot alone.
package main

import (
	"keelson.dev/keelson/internal/agent"
	"keelson.dev/keelson/internal/daemon"
)

func main() { daemon.Main(agent.Main) }
