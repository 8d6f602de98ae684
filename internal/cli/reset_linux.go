package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/reset"
)

func resetCommand() *cobra.Command {
	return teardownCommand(&cobra.Command{
		Use:   "reset",
		Short: "Return this machine to blank, deleting its keys and its etcd data",
		Long: `Return this machine to blank, deleting its keys and its etcd data.

It removes every pod and all that a cluster put on the machine. It keeps what the packages installed
and upstream's images, and it never crosses a mount point or follows a link.`,
	}, teardown{
		question: "Remove every pod, key and all etcd data from this machine?",
		done:     "This machine is blank.",
		run:      reset.Run,
		warnings: reset.Warnings,
	})
}

// teardown is what reset and restart differ in.
type teardown struct {
	question, done string
	run            func(context.Context, reset.Options) (reset.Report, error)
	// warnings may be nil.
	warnings func(context.Context) []string
}

func teardownCommand(command *cobra.Command, t teardown) *cobra.Command {
	yes := yesFlag(command)
	dryRun := dryRunFlag(command, "say what would be done")
	timeout := timeoutFlag(command, 5*time.Minute, "the runtime and the kubelet")
	output := outputFlag(command)
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		if os.Geteuid() != 0 {
			return needsRoot(command)
		}
		var warnings []string
		if t.warnings != nil {
			warnings = t.warnings(command.Context())
		}
		for _, warning := range warnings {
			command.PrintErrln("warning:", warning)
		}
		options := reset.Options{DryRun: *dryRun}
		if !*dryRun {
			if err := confirm(command, *yes, t.question); err != nil {
				return err
			}
			options.Progress = func(action string) { command.PrintErrln(action) }
		}
		// A lost terminal must not end the command between stopping the kubelet and starting it.
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		report, err := t.run(ctx, options)
		report.Warnings = warnings
		if output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), report))
		}
		out := command.OutOrStdout()
		if *dryRun {
			for _, action := range report.Actions {
				fmt.Fprintln(out, "would", action)
			}
		}
		for _, left := range report.Left {
			fmt.Fprintln(out, "left in place:", left)
		}
		if err == nil && !*dryRun {
			fmt.Fprintln(out, t.done)
		}
		return err
	}
	return command
}
