// Package cli is the bootstrap command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
)

// Exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
)

// usageError marks wrong usage or an invalid configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported ends a command with a failure that its output has already explained.
var errReported = errors.New("failed")

// Main runs the command line in os.Args and returns its exit status.
func Main() int {
	// client-go logs each broken connection, and hand-overs break them on purpose.
	klog.SetLogger(klog.Logger{})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	root := Command()
	ran := false
	// Whatever cobra refuses before a command's own code runs is wrong usage.
	markRuns(root, &ran)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailed
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	if !ran {
		fmt.Fprintf(os.Stderr, "see '%s --help'\n", command.CommandPath())
		return exitUsage
	}
	if errors.As(err, &usageError{}) {
		return exitUsage
	}
	return exitFailed
}

// Command returns bootstrap with all its subcommands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:           "bootstrap",
		Short:         "Build and run a self-hosted Kubernetes cluster",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(renderCommand(), configCommand(), statusCommand(), applyCommand(), bundleCommand(), versionCommand())
	root.AddCommand(tokenCommand(), nodeCommand(), kubeconfigCommand(), haproxyCommand())
	root.AddCommand(upgradeCommand(), upCommand())
	root.AddCommand(snapshotCommand())
	root.AddCommand(etcdCommand(), ejectCommand())
	root.AddCommand(nodeCommands()...)
	root.AddCommand(certsCommand(), secretsCommand(), imagesCommand())
	return root
}

func markRuns(command *cobra.Command, ran *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			*ran = true
			return run(c, args)
		}
	} else if command.HasParent() && command.Run == nil {
		// cobra would answer a mistyped subcommand with help and success.
		command.Args = cobra.NoArgs
		command.RunE = func(c *cobra.Command, _ []string) error { return c.Help() }
	}
	for _, child := range command.Commands() {
		markRuns(child, ran)
	}
}
