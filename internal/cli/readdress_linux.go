package cli

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/selfhost"
)

func readdressCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "readdress --address IP",
		Short: "Move this node to another of the machine's addresses",
		Long: `Move this node to another of the machine's addresses.

Run it on the node, once an interface has the address. It restarts the kubelet, and on a master etcd
and the API server. Move one master at a time. If it is cut short, running it again finishes the
job.`,
		Args: cobra.NoArgs,
	}
	var options selfhost.ReaddressOptions
	flags := command.Flags()
	flags.TextVar(&options.Address, "address", netip.Addr{}, "the node's new `IP` address")
	flags.TextVar(&options.From, "from", netip.Addr{}, "move nothing, and tell this node that the server at this `IP` address is now at --address")
	dryRun, timeout := dryRunFlag(command, "check the address, list the steps"), stepTimeoutFlag(command, selfhost.DefaultTimeout)
	output := outputFlag(command)

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case !options.Address.IsValid():
			return usagef("--address is required; this lists the machine's: ip -brief address")
		case !options.Address.Unmap().IsGlobalUnicast():
			return usagef("--address %s: other machines cannot reach a node there", options.Address)
		}
		options.DryRun, options.Timeout, options.Progress = *dryRun, *timeout, progress.New(command.ErrOrStderr())
		result, err := selfhost.Readdress(command.Context(), options)
		if err != nil {
			return blameInput(err)
		}
		text := fmt.Sprintf("%s is at %s and safe to reboot.\n", result.Node, result.Address)
		if options.From.IsValid() {
			text = fmt.Sprintf("%s now looks for that server at %s.\n", result.Node, options.Address)
		} else if len(result.Roles) > 0 {
			text += fmt.Sprintf("  to replace a kubeconfig that names the old address: bootstrap kubeconfig\n"+
				"  on each node that knew no other master: bootstrap join %s\n", result.Address)
		}
		return printResult(command, output, result, text)
	}
	return command
}
