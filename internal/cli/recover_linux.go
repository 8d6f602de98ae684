package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/previous"
)

func recoverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover --previous COMPONENT",
		Short: "Take a component on this node back to its earlier revision, with no API",
		Args:  cobra.NoArgs,
	}
	name := command.Flags().String("previous", "", fmt.Sprint("the component: one of ", component.BootPath()))
	yes := command.Flags().BoolP("yes", "y", false, "do not ask first")
	dryRun := command.Flags().Bool("dry-run", false, "say what would be done, and change nothing")
	timeout := command.Flags().Duration("timeout", 3*time.Minute, "how long to wait")
	output := outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case !component.Name(*name).OnBootPath():
			return usagef("--previous needs one of %v", component.BootPath())
		case *timeout <= 0:
			return usagef("--timeout must be more than zero")
		case os.Geteuid() != 0:
			return errors.New("recover needs root\n  run it again with sudo")
		}
		runtime, err := cri.Dial(layout.RuntimeEndpoint)
		if err != nil {
			return err
		}
		defer func() { _ = runtime.Close() }()
		recovery := previous.Recovery{
			Component: component.Name(*name), HasImage: runtime.HasImage,
			Progress: func(what string) { command.PrintErrln("waiting for", what) },
		}
		checking, stop := context.WithTimeout(command.Context(), *timeout)
		defer stop()
		swap, err := recovery.Check(checking)
		if err != nil {
			return err
		}
		plan := fmt.Sprintf("%s on this node from revision %s back to %s", *name, swap.Withdrawn, swap.Restored)
		text := "would take " + plan
		if !*dryRun {
			if err := confirm(command, *yes, "Take "+plan+"?"); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), *timeout)
			defer cancel()
			if err := recovery.Run(ctx, swap); err != nil {
				return err
			}
			text = fmt.Sprintf("Revision %s of %s serves, and this node boots from it.\nThe DaemonSet may still ask for %s, which this node will not run.\n"+
				"  for the command that takes the DaemonSet back, run: bootstrap status\n"+
				"  if the change came from the configuration, apply the earlier file instead", swap.Restored, *name, swap.Withdrawn)
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), swap)
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), text)
		return err
	}
	return command
}
