// Command bootstrap renders, starts and operates a self-hosted Kubernetes cluster.
package main

import (
	"os"

	"keelson.dev/keelson/internal/cli"
)

func main() { os.Exit(cli.Main()) }
