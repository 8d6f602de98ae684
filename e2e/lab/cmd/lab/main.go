//go:build linux

// Lab runs blank Linux hosts on this machine. docs/lab.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/e2e/lab"
)

func main() {
	lab.Reexec()
	syscall.Umask(0o022) // what the lab creates becomes the hosts' files
	os.Exit(run())
}

// failure is an error from a command that was used correctly.
type failure struct{ error }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	cmd, err := root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	if errors.As(err, &failure{}) {
		return 1
	}
	fmt.Fprintf(os.Stderr, "usage: %s\n", cmd.UseLine())
	return 2
}

// action tells run that an error from f is not one of usage.
func action(f func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := f(cmd.Context(), args); err != nil {
			return failure{err}
		}
		return nil
	}
}
