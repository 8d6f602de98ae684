package cli

import (
	"context"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/entrance"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
	"keelson.dev/keelson/pkg/selfhost"
)

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check [HOST[:PORT][,...] --token T]",
		Short: "Say whether this host is ready for start or join, and change nothing",
		Long: `Say whether this host is ready for start or join, and change nothing.

Each check is ok, handled by start and join, a warning or a failure. Only a failure makes the exit status 1.
Given join's arguments, the host is checked for that cluster and the token's role, and the servers' ports
are tried. With no arguments and neither --asset-dir nor --config, it is checked for the default cluster.`,
		Args: cobra.MaximumNArgs(1),
	}
	assetDir := command.Flags().String("asset-dir", "", "check for the cluster that was rendered into this `directory`")
	file := configFlag(command, "the default cluster")
	var join selfhost.JoinOptions
	command.Flags().StringVar(&join.Token, "token", "", "check for the cluster and the role of this join `token`")
	command.MarkFlagsMutuallyExclusive("asset-dir", "config", "token")
	timeout := timeoutFlag(command, 2*time.Minute, "the cluster that the addresses name")
	output := outputFlag(command)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		var findings []preflight.Finding
		switch {
		case len(args) == 0 && join.Token != "":
			return usagef("--token needs the cluster's addresses, as in join")
		case len(args) == 0:
			findings, err = checkHost(command, *assetDir, *file)
		case *assetDir != "" || *file != "":
			return usagef("give either a running cluster's addresses, or --asset-dir or --config")
		default:
			ctx, cancel := context.WithTimeout(command.Context(), *timeout)
			defer cancel()
			join.Addresses = strings.Split(args[0], ",")
			findings, err = selfhost.CheckJoin(ctx, join)
		}
		if err != nil {
			return blameInput(err)
		}
		if output.isJSON() {
			err = printJSON(command.OutOrStdout(), struct {
				Ready    bool                `json:"ready"`
				Findings []preflight.Finding `json:"findings"`
			}{!preflight.Failed(findings), findings})
		} else {
			err = preflight.Print(command.OutOrStdout(), findings)
		}
		if err == nil && preflight.Failed(findings) {
			command.PrintErrln("\nThis host is not ready. Mend each failure as root, and check again.")
			return errReported
		}
		return err
	}
	return command
}

// checkHost also tries the servers' ports, if the host is a node already.
func checkHost(command *cobra.Command, assetDir, file string) ([]preflight.Finding, error) {
	cfg, want, err := checkedCluster(command, assetDir, file)
	if err != nil {
		return nil, err
	}
	facts := preflight.Observe(command.Context(), want)
	findings := preflight.Judge(facts, want)
	if !want.Claimed {
		_, noPrograms := nodeimage.Find()
		findings = append(findings, preflight.Programs(noPrograms))
		if len(cfg.Nodes) == 0 {
			findings = append(findings, preflight.Address(facts, want, cfg.Network.Interface))
		}
	}
	if endpoints, err := nodestate.EndpointsFile("").Read(); err == nil && want.Claimed {
		if node, err := nodestate.NodeFile("").Read(); err == nil && entrance.InUse("", node).Endpoint != "" {
			endpoints.API = entrance.InUse("", node).Addresses
		}
		findings = append(findings, preflight.Reach(command.Context(), nodestate.Node{Address: want.Address}, endpoints)...)
	}
	return findings, nil
}

// checkedCluster says what to check for. With no asset directory, a node is taken to belong to the cluster that is meant.
func checkedCluster(command *cobra.Command, assetDir, file string) (*config.Cluster, preflight.Want, error) {
	node, nodeErr := nodestate.NodeFile("").Read()
	claimed := nodeErr == nil
	var cfg *config.Cluster
	if assetDir == "" {
		var err error
		if cfg, err = loadConfig(command, file, config.Options{}); err != nil {
			return nil, preflight.Want{}, err
		}
	} else {
		assets, err := render.Open(assetDir)
		if err != nil {
			return nil, preflight.Want{}, asUsage(err)
		}
		ca, err := signingCertificate(assetDir)
		if err != nil {
			return nil, preflight.Want{}, err
		}
		cfg, claimed = assets.Config, claimed && node.Cluster == pki.Fingerprint(ca)
	}
	want := preflight.Want{
		KubernetesVersion: cfg.KubernetesVersion,
		Ports:             preflight.ServerPorts(cfg.Etcd.Placement != config.External, cfg.Etcd.Events),
		Claimed:           claimed,
		Provider:          string(cfg.Network.Provider),
		PodRanges:         cfg.Network.PodCIDRs,
		ServiceRanges:     cfg.Network.ServiceCIDRs,
		HTTPProxy:         cfg.HTTPProxy != nil,
	}
	if claimed {
		want.Address, want.Ports = node.Address, preflight.PortsOf(node.Runs)
	}
	return cfg, want, nil
}

func signingCertificate(assetDir string) (*x509.Certificate, error) {
	data, err := os.ReadFile(filepath.Join(assetDir, render.CA.Cert()))
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCerts(data)
	if err != nil {
		return nil, usagef("%s: %w", filepath.Join(assetDir, render.CA.Cert()), err)
	}
	return certs[0], nil
}
