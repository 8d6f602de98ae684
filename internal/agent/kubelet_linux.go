package agent

import (
	"context"
	"encoding/base64"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/kubelet"
)

func (a *agent) keepKubelet(ctx context.Context) { kubelet.Keep(ctx, a.hostRoot) }

func kubeletCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubelet-settings ID JSON-IN-BASE64",
		Short: "Have this node try new kubelet settings, for bootstrap apply; the report gives the verdict",
		Args:  cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			settings, err := base64.StdEncoding.DecodeString(args[1])
			if err != nil {
				return err
			}
			return kubelet.Stage("", kubelet.Request{ID: args[0], User: settings})
		},
	}
}
