package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/internal/embedded"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/selfhost"
)

func startCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "start --asset-dir DIR",
		Short: "Make this machine the first master of a rendered cluster",
		Long: `Make this machine the first master of a rendered cluster.

A temporary control plane creates the DaemonSets, hands over to them and is removed. If the command
fails or is cut short, running it again finishes the same cluster.`,
		Args: cobra.NoArgs,
	}
	var options selfhost.Options
	flags := command.Flags()
	flags.StringVar(&options.AssetDir, "asset-dir", "", "the `directory` that render wrote")
	flags.StringVar(&options.PodManifestPath, "pod-manifest-path", layout.Manifests, "the `directory` from which the kubelet reads static pods")
	flags.BoolVar(&options.Strict, "strict", false, "fail if any manifest cannot be created, instead of warning")
	dryRun := dryRunFlag(command, "check the host, list the steps")
	// Unlike stepTimeoutFlag, this takes 0 for the default, on which scripts may rely.
	flags.DurationVar(&options.Timeout, "timeout", selfhost.DefaultTimeout, stepTimeoutUsage)
	required := flags.StringSlice("required-pods", nil, "further `pods` to wait for, each as NAMESPACE/NAME-PREFIX")
	nodeFlags(command, &options.Node)
	output := outputFlag(command)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if options.AssetDir == "" {
			return usagef("--asset-dir is required; make one with: bootstrap render --asset-dir DIR")
		}
		if options.RequiredPods, err = podPrefixes(*required); err != nil {
			return err
		}
		if err := checkNodeFlags(&options.Node); err != nil {
			return usageError{err}
		}
		options.DryRun, options.Progress = *dryRun, progress.New(command.ErrOrStderr())
		began := time.Now()
		result, err := selfhost.Start(command.Context(), options)
		if err != nil {
			return blameInput(err)
		}
		return printResult(command, output, result, describeStart(result, time.Since(began)))
	}
	return command
}

func describeStart(result selfhost.Result, took time.Duration) string {
	text := fmt.Sprintf("The cluster is self-hosted on %s (%s) and safe to reboot, after %.0fs.\n  export KUBECONFIG=%s\n", result.Node, result.Address, took.Seconds(), shell.Quote(result.Kubeconfig))
	if len(result.Skipped) > 0 {
		text += "These manifests were left out. Mend them, and run the same command again:\n  " + strings.Join(result.Skipped, "\n  ") + "\n"
	}
	return text
}

func nodeFlags(command *cobra.Command, node *selfhost.NodeOptions) {
	flags := command.Flags()
	flags.StringVar(&node.Name, "node-name", "", "the node's `name` (default: the host name)")
	flags.TextVar(&node.Address, "address", netip.Addr{}, "the node's `IP` address (default: that of the default route)")
	flags.StringVar(&node.Interface, "interface", "", "take the node's address from this `interface`")
	flags.StringSliceVar(&node.AltNames, "alt-names", nil, "further `names` and addresses for this node's API server certificate")
	flags.StringVar(&node.Zone, "zone", "", "the node's `zone`, for its label topology.kubernetes.io/zone")
	command.MarkFlagsMutuallyExclusive("address", "interface")
}

// checkNodeFlags also brings names into their usual form.
func checkNodeFlags(node *selfhost.NodeOptions) error {
	var problems []error
	check := func(flag string, value *string, normal func(string) (string, error)) {
		if text, err := normal(*value); err != nil {
			problems = append(problems, fmt.Errorf("--%s %q: %w", flag, *value, err))
		} else {
			*value = text
		}
	}
	if node.Name != "" {
		check("node-name", &node.Name, config.NodeName)
	}
	for i := range node.AltNames {
		check("alt-names", &node.AltNames[i], config.AltName)
	}
	for _, reason := range validation.IsValidLabelValue(node.Zone) {
		problems = append(problems, fmt.Errorf("--zone %q: %s", node.Zone, reason))
	}
	node.Address = node.Address.Unmap()
	return errors.Join(problems...)
}

func podPrefixes(entries []string) ([]selfhost.PodPrefix, error) {
	var prefixes []selfhost.PodPrefix
	for _, entry := range entries {
		namespace, prefix, _ := strings.Cut(strings.TrimSpace(entry), "/")
		if namespace == "" || prefix == "" || strings.Contains(prefix, "/") {
			return nil, usagef("--required-pods %q: want NAMESPACE/NAME-PREFIX, such as kube-system/coredns", entry)
		}
		prefixes = append(prefixes, selfhost.PodPrefix{Namespace: namespace, Prefix: prefix})
	}
	return prefixes, nil
}

func embeddedEtcdCommand() *cobra.Command {
	return &cobra.Command{
		Use: embedded.Command, Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return embedded.Run(command.Context(), "") },
	}
}
