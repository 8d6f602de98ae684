package agent

import (
	"context"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/layout"
)

func ejectCommand(ctx context.Context, options *Options) *cobra.Command {
	command := &cobra.Command{
		Use:   convert.Subcommand,
		Short: "Carry out the request on standard input, for bootstrap eject",
		Args:  cobra.NoArgs,
		RunE: answering(func(request convert.Request) (convert.Answer, error) {
			return convert.Checkpointer{HostRoot: layout.Root(options.HostRoot), RuntimeEndpoint: options.RuntimeEndpoint}.Serve(ctx, request)
		}),
	}
	// These two run on the host, from the copy of this program that a request leaves there.
	command.AddCommand(
		&cobra.Command{Use: "install", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return convert.Install(ctx) }},
		&cobra.Command{Use: "work", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return convert.Work(ctx) }},
	)
	return command
}
