package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

func renderCommand() *cobra.Command {
	var dir string
	var input config.Options
	var options render.Options
	command := &cobra.Command{
		Use:   "render --asset-dir DIR [--config FILE|-]",
		Short: "Write a cluster's keys and manifests to a directory",
		Long: `Write a cluster's keys and manifests to a directory.

It needs no network and changes no machine. With only --asset-dir, the cluster has one master:
whichever machine runs start. A second run keeps every key, and any file that you added to
manifests/. A flag wins over the configuration file.`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(command)
	flags, f := command.Flags(), &input.Flags
	flags.SortFlags = false
	flags.StringVar(&dir, "asset-dir", "", "the `directory` to write")
	given := configFlag(command, "the directory's "+render.ConfigFile+", if it has one")
	flags.StringVar(&f.ClusterName, "cluster-name", "", "the cluster's `name` (default: "+config.DefaultName+")")
	flags.Var((*commaList)(&f.APIServers), "api-servers", "the `URLs` of the API, separated by commas; the kubeconfigs use the first")
	flags.Var((*commaList)(&f.APIServerAltNames), "api-server-alt-names", "more `names` for the API's certificate, as IP=192.0.2.1,DNS=api.example.com")
	flags.StringVar(&f.PodCIDR, "pod-cidr", "", "the pods' `range`, or one of each family (default: 10.2.0.0/16)")
	flags.StringVar(&f.ServiceCIDR, "service-cidr", "", "the Services' `range`, or one of each family (default: 10.3.0.0/24)")
	flags.StringVar(&f.NetworkProvider, "network-provider", "", "the pod network's `provider`: flannel, calico, canal or none (default: flannel)")
	flags.StringVar(&f.NetworkManifest, "network-manifest", "", "a `file` with Calico's published calico.yaml or canal.yaml, for those providers")
	flags.StringVar(&f.CloudProvider, "cloud-provider", "", "`external`, if a cloud's controller manager will run")
	flags.StringVar(&options.CACertificatePath, "ca-certificate-path", "", "a `file` with your own CA's certificate, and its chain if it has one")
	flags.StringVar(&options.CAPrivateKeyPath, "ca-private-key-path", "", "a `file` with that CA's key")
	flags.Var((*commaList)(&f.EtcdServers), "etcd-servers", "the `URLs` of an external etcd, separated by commas; loopback with port 2379 means the cluster's own")
	flags.StringVar(&f.EtcdCAPath, "etcd-ca-path", "", "a `file` with the external etcd's CA")
	flags.StringVar(&f.EtcdCertificatePath, "etcd-certificate-path", "", "a `file` with a client certificate for the external etcd")
	flags.StringVar(&f.EtcdPrivateKeyPath, "etcd-private-key-path", "", "a `file` with that certificate's key")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if dir == "" {
			return usagef("--asset-dir is required")
		}
		file := *given
		// An unset shell variable must not quietly give the default cluster.
		if file == "" && flags.Changed("config") {
			return errNoConfig
		}
		for _, name := range []string{"ca-certificate-path", "ca-private-key-path"} {
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
				return usagef("--%s is empty; give a file, or leave both of the CA's flags out to have a CA made", name)
			}
		}
		if file == "" {
			earlier := filepath.Join(dir, render.ConfigFile)
			if _, err := os.Stat(earlier); err == nil {
				file = earlier
				fmt.Fprintf(command.ErrOrStderr(), "note: starting from %s, since there is no --config\n", file)
			}
		}
		cfg, err := loadConfig(command, file, input)
		if err != nil {
			return err
		}
		result, err := render.Write(dir, cfg, options)
		if err != nil {
			return asUsage(err)
		}
		printWarnings(command, result.Warnings)
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), result)
		}
		return printRendered(command.OutOrStdout(), result)
	}
	return command
}

// commaList is a flag whose repetitions add up.
type commaList string

func (l *commaList) String() string { return string(*l) }
func (l *commaList) Type() string   { return "list" }

func (l *commaList) Set(value string) error {
	*l = commaList(strings.TrimPrefix(string(*l)+","+value, ","))
	return nil
}

func printRendered(out io.Writer, r render.Result) error {
	changes := "nothing changed"
	if len(r.Written)+len(r.Removed) > 0 {
		changes = fmt.Sprintf("%d written, %d removed, %d new keys", len(r.Written), len(r.Removed), len(r.NewKeys))
	}
	_, err := fmt.Fprintf(out, `Rendered cluster %s, Kubernetes %s, in %s
  server  %s
  files   %s
Keep this directory safe: it holds the cluster's keys. Next, as root on the first master:
  bootstrap start --asset-dir %s
`, r.Name, r.KubernetesVersion, r.Dir, r.Server, changes, shell.Quote(r.Dir))
	return err
}
