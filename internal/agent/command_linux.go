package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"keelson.dev/keelson/internal/cni"
	"keelson.dev/keelson/internal/defrag"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/layout"
)

// Main runs the checkpointer's command line.
func Main(ctx context.Context, args []string) error {
	// client-go logs each broken watch, and hand-overs break them on purpose.
	klog.SetLogger(klog.Logger{})
	var options Options
	root := &cobra.Command{
		Use:   "checkpointer",
		Short: "Keep on this node's disk the pods that it needs to boot alone",
		Args:  cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error { return Run(ctx, options) },
	}
	root.CompletionOptions.DisableDefaultCmd = true
	flags := root.Flags()
	flags.StringVar(&options.Kubeconfig, "kubeconfig", layout.KubeletKubeconfig, "the credentials for the API")
	flags.StringVar(&options.NodeName, "node-name", os.Getenv("NODE_NAME"), "this node's name, on a cluster that Keelson did not build")
	flags.StringVar(&options.LockFile, "lock-file", "", "a file to hold locked; a second copy waits for it (on a cluster that Keelson did not build, "+standaloneLock+")")
	flags.DurationVar(&options.GracePeriod, "checkpoint-grace-period", time.Minute, "how long an annotated pod's checkpoint outlives the pod")
	flags.StringVar(&options.ListenAddress, "listen-address", probeAddress, "where to serve /metrics")
	flags.DurationVar(&options.CollectAfter, "collect-after", 24*time.Hour, "how long a baton or a component's image outlives its last use; 0 keeps them")
	shared := root.PersistentFlags()
	shared.StringVar(&options.RuntimeEndpoint, "container-runtime-endpoint", layout.RuntimeEndpoint, "the runtime's CRI socket")
	shared.StringVar(&options.HostRoot, "host-root", "", "where the host's file system is mounted")
	root.AddCommand(
		cniCommand(ctx), ejectCommand(ctx, &options), etcdSpaceCommand(ctx), keysCommand(ctx), kubeletCommand(),
		namesCommand(), outboundCommand(), reportCommand(ctx, &options), snapshotCommand(ctx), stockCommand(ctx, &options),
	)
	root.SetArgs(args)
	return root.Execute()
}

func reportCommand(ctx context.Context, options *Options) *cobra.Command {
	return &cobra.Command{
		Use:   "report",
		Short: "Print this node's state as JSON, for bootstrap status",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			node := inspect.Node{HostRoot: layout.Root(options.HostRoot), RuntimeEndpoint: options.RuntimeEndpoint}
			report, err := node.Report(ctx)
			if err != nil {
				return err
			}
			return json.NewEncoder(os.Stdout).Encode(report)
		},
	}
}

func cniCommand(ctx context.Context) *cobra.Command {
	var node string
	var address netip.Addr
	command := &cobra.Command{
		Use:   "cni-config",
		Short: "Write the CNI configuration that goes with flannel",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return cni.Install(ctx, node, address) },
	}
	command.Flags().StringVar(&node, "node-name", "", "this node's name")
	command.Flags().TextVar(&address, "address", netip.Addr{}, "this node's address, whose interface gives the MTU")
	return command
}

func etcdSpaceCommand(ctx context.Context) *cobra.Command {
	return &cobra.Command{
		Use:   defrag.Subcommand,
		Short: "Carry out the request on standard input, for bootstrap etcd reclaim",
		Args:  cobra.NoArgs,
		RunE:  answering(func(request defrag.Request) (defrag.Answer, error) { return defrag.Serve(ctx, "", request) }),
	}
}

// answering returns the action of a subcommand that reads one request on standard input and prints the answer, both as JSON.
func answering[Request, Answer any](serve func(Request) (Answer, error)) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		var request Request
		if err := json.NewDecoder(command.InOrStdin()).Decode(&request); err != nil {
			return fmt.Errorf("read the request: %w", err)
		}
		answer, err := serve(request)
		if err != nil {
			return err
		}
		return json.NewEncoder(command.OutOrStdout()).Encode(answer)
	}
}
