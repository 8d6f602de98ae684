package agent

import (
	"context"
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/snapshot"
)

func snapshotCommand(ctx context.Context) *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot",
		Short: "Take the snapshot that standard input asks for, for bootstrap snapshot save and bootstrap upgrade",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			request, err := snapshot.ReadRequest(os.Stdin)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, request.Timeout)
			defer cancel()
			node := snapshot.Node{As: component.Checkpointer}
			if request.Keep {
				saved, err := node.Keep(ctx, request.Order, request.Spare)
				if err != nil {
					return err
				}
				return json.NewEncoder(os.Stdout).Encode(saved)
			}
			archive, err := node.Take(ctx, request.Order)
			if err != nil {
				return err
			}
			defer archive.Close()
			return snapshot.Serve(ctx, os.Stdin, os.Stdout, archive)
		},
	}
}
