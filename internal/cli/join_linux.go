package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/selfhost"
)

func joinCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "join HOST[:PORT][,...] --token T",
		Short: "Make this machine a node of a running cluster",
		Long: `Make this machine a node of a running cluster.

It succeeds only when the node does the token's role. If it fails or is cut short, running it again
finishes the job. To get the whole command, run on a master: bootstrap token create

On a machine that has joined, no token is needed: the node is pointed at the cluster at these
addresses.`,
		Args: cobra.ExactArgs(1),
	}
	var options selfhost.JoinOptions
	flags := command.Flags()
	flags.StringVar(&options.Token, "token", "", "the `token` that bootstrap token create printed")
	tokenFile := flags.String("token-file", "", "read the token from this `file`, or with - from standard input")
	command.MarkFlagsMutuallyExclusive("token", "token-file")
	dryRun, timeout := dryRunFlag(command, "find the cluster, check the host, list the steps"), stepTimeoutFlag(command, selfhost.DefaultTimeout)
	nodeFlags(command, &options.Node)
	flags.Lookup("address").Usage = "the node's `IP` address (default: the one that routes to the cluster)"
	output := outputFlag(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		options.DryRun, options.Timeout = *dryRun, *timeout
		if flags.Changed("token") && options.Token == "" {
			return usagef("--token is empty; on a master, get the whole command: bootstrap token create")
		}
		if flags.Changed("token-file") {
			var err error
			if options.Token, err = readTokenFile(command, *tokenFile); err != nil {
				return err
			}
		}
		if err := checkNodeFlags(&options.Node); err != nil {
			return usageError{err}
		}
		options.Addresses, options.Progress = strings.Split(args[0], ","), progress.New(command.ErrOrStderr())
		began := time.Now()
		result, err := selfhost.Join(command.Context(), options)
		if err != nil {
			return blameInput(err)
		}
		text := fmt.Sprintf("%s (%s) serves as %s and is safe to reboot, after %.0fs.\n",
			result.Node, result.Address, cmp.Or(strings.Join(result.Roles, " and "), "worker"), time.Since(began).Seconds())
		return printResult(command, output, result, text)
	}
	return command
}

// readTokenFile returns the token in a file, or with "-" in the standard input.
func readTokenFile(command *cobra.Command, name string) (string, error) {
	const longest = 4096
	data, err := readInput(command, name, longest)
	if err != nil {
		return "", usagef("--token-file: %w", err)
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if text == "" {
		return "", usagef("--token-file %s is empty; on a master, get a token: bootstrap token create", name)
	}
	return text, nil
}
