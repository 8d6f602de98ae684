package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/access"
	"keelson.dev/keelson/internal/haproxy"
	"keelson.dev/keelson/pkg/config"
)

func haproxyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "haproxy [--config FILE|-]",
		Short: "Print an HAProxy configuration for the API servers",
		Long: `Print an HAProxy configuration for the API servers.

Those are the masters and the API-only nodes. It asks the running cluster, or with --config takes
the nodes that the file declares and needs none. Run it again, and reload HAProxy, whenever an API
server comes, goes or changes its address.`,
		Args: cobra.NoArgs,
	}
	var options haproxy.Options
	output, credentials, flags := outputFlag(command), kubeconfigFlag(command), command.Flags()
	file := configFlag(command, "ask the running cluster")
	flags.StringSliceVar(&options.Binds, "bind", nil, "`[IP:]PORT` to listen on; may be repeated (default: every address, at the endpoint's port or 6443)")
	flags.StringVar(&options.User, "user", "haproxy", "the `user` and group that HAProxy becomes, or empty for none")
	flags.StringVar(&options.CAFile, "ca-file", "", "a `file` on HAProxy's machine with the cluster's CA, by which its checks verify the servers")
	flags.StringVar(&options.ClientFile, "client-file", "", "a `file` on HAProxy's machine with a client certificate and its key, for checks where anonymous requests are off")
	timeout := timeoutFlag(command, time.Minute, "the API")
	command.MarkFlagsMutuallyExclusive("config", "kubeconfig")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if err := options.Check(); err != nil {
			return usageError{err}
		}
		var cluster haproxy.Cluster
		if flags.Changed("config") {
			cluster, err = declaredServers(command, *file)
		} else {
			cluster, err = runningServers(command.Context(), credentials, *timeout)
		}
		if err != nil {
			return err
		}
		text, err := haproxy.Config(cluster, options)
		if err != nil {
			return err
		}
		if cluster.Endpoint == "" {
			command.PrintErrln("note: api.endpoint is not set; put the load balancer's name or address there, so that the API servers' certificates carry it")
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), struct {
				Endpoint string           `json:"endpoint"`
				Servers  []haproxy.Server `json:"servers"`
				Config   string           `json:"config"`
			}{cluster.Endpoint, cluster.Servers, text})
		}
		_, err = fmt.Fprint(command.OutOrStdout(), text)
		return err
	}
	return command
}

func declaredServers(command *cobra.Command, file string) (haproxy.Cluster, error) {
	if file == "" {
		return haproxy.Cluster{}, errNoConfig
	}
	cfg, err := loadConfig(command, file, config.Options{})
	if err != nil {
		return haproxy.Cluster{}, err
	}
	servers, err := haproxy.Declared(cfg)
	if err != nil {
		return haproxy.Cluster{}, usageError{err}
	}
	return haproxy.Cluster{Endpoint: cfg.API.Endpoint, Servers: servers, IPv6: hasIPv6(cfg.Network.ServiceCIDRs)}, nil
}

func runningServers(ctx context.Context, credentials *kubeconfig, timeout time.Duration) (haproxy.Cluster, error) {
	api, err := credentials.connect()
	if err != nil {
		return haproxy.Cluster{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	described, err := access.Describe(ctx, api)
	cluster := haproxy.Cluster{Endpoint: described.Endpoint, IPv6: hasIPv6(described.ServiceRanges)}
	for _, server := range described.Servers {
		cluster.Servers = append(cluster.Servers, haproxy.At(server.Name, server.Address))
	}
	return cluster, err
}

func hasIPv6(ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Addr().Is6() })
}
