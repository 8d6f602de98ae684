package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/previous"
)

// previousTimeout is the default of --timeout with --previous.
const previousTimeout = 3 * time.Minute

func (f *recoverFlags) runPrevious(command *cobra.Command) error {
	timeout := previousTimeout
	if command.Flags().Changed("timeout") {
		timeout = *f.timeout
	}
	runtime, err := cri.Dial(layout.RuntimeEndpoint)
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close() }()
	recovery := previous.Recovery{
		Component: component.Name(f.previous), HasImage: runtime.HasImage,
		Progress: func(what string) { command.PrintErrln("waiting for", what) },
	}
	checking, stop := context.WithTimeout(command.Context(), timeout)
	defer stop()
	swap, err := recovery.Check(checking)
	if err != nil {
		return err
	}
	plan := fmt.Sprintf("%s on this node from revision %s back to %s", f.previous, swap.Withdrawn, swap.Restored)
	text := "would take " + plan
	if !*f.dryRun {
		if err := confirm(command, *f.yes, "Take "+plan+"?"); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), timeout)
		defer cancel()
		if err := recovery.Run(ctx, swap); err != nil {
			return err
		}
		text = fmt.Sprintf("Revision %s of %s serves, and this node boots from it.\nThe DaemonSet may still ask for %s, which this node will not run.\n"+
			"  for the command that takes the DaemonSet back, run: bootstrap status\n"+
			"  if the change came from the configuration, apply the earlier file instead", swap.Restored, f.previous, swap.Withdrawn)
	}
	if f.output.isJSON() {
		return printJSON(command.OutOrStdout(), swap)
	}
	_, err = fmt.Fprintln(command.OutOrStdout(), text)
	return err
}
