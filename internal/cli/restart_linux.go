package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/reset"
)

func restartCommand() *cobra.Command {
	return teardownCommand(&cobra.Command{
		Use:   "restart",
		Short: "Kill every container on this node, and wait until its static pods run again",
		Long: `Kill every container on this node, and wait until its static pods run again.

Containers get no time to stop, as in a power cut. The kubelet is started again even if this command
is interrupted.`,
	}, teardown{
		question: "Kill every container on this node?",
		done:     "The static pods are running again.",
		run:      reset.Restart,
	})
}
