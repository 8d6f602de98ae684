package agent

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/layout"
)

func ejectCommand(ctx context.Context, options *Options) *cobra.Command {
	command := &cobra.Command{
		Use:   convert.Subcommand,
		Short: "Carry out the request on standard input, for bootstrap eject",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var request convert.Request
			if err := json.NewDecoder(command.InOrStdin()).Decode(&request); err != nil {
				return err
			}
			answer, err := convert.Checkpointer{HostRoot: layout.Root(options.HostRoot), RuntimeEndpoint: options.RuntimeEndpoint}.Serve(ctx, request)
			if err != nil {
				return err
			}
			return json.NewEncoder(command.OutOrStdout()).Encode(answer)
		},
	}
	// These two run on the host, from the copy of this program that a request leaves there.
	command.AddCommand(
		&cobra.Command{Use: "install", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return convert.Install(ctx) }},
		&cobra.Command{Use: "work", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return convert.Work(ctx) }},
	)
	return command
}
