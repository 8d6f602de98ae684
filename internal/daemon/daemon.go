// Package daemon holds what the node image's programs share: how they start, explain themselves and log.
package daemon

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"keelson.dev/keelson/internal/version"
)

// Main answers --version, and otherwise calls run with a context that SIGTERM ends. It exits 1 on an error.
func Main(run func(ctx context.Context, args []string) error) {
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println(version.Version)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}
