// Package embedded is the etcd inside bootstrap. It runs on the node's final data directory, member name and
// ports, so handing over to the DaemonSet moves no data and changes no membership.
package embedded

import (
	"context"
	"fmt"
	"net/url"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

// Command is the hidden subcommand that calls Run. etcd gets a process of its own because it exits on a fatal
// log line, and because only a kill stops it quickly while watches are open.
const Command = "embedded-etcd"

// PeerURL returns the address at which a node's member meets the others.
func PeerURL(node nodestate.Node) string {
	return fmt.Sprintf("https://%s:%d", node.Host(), layout.EtcdPeerPort)
}

// Run serves until ctx ends. The caller must hold etcd's baton.
func Run(ctx context.Context, root layout.Root) error {
	node, err := nodestate.NodeFile(root).Read()
	if err != nil {
		return err
	}
	if node.Etcd == nil {
		return fmt.Errorf("node %s has no etcd member", node.Name)
	}
	server, err := embed.StartEtcd(configFor(root, node))
	if err != nil {
		return err
	}
	defer server.Close()
	select {
	case <-ctx.Done():
		return nil
	case err := <-server.Err():
		return err
	case <-server.Server.StopNotify():
		return fmt.Errorf("the member %s has stopped", node.Name)
	}
}

func configFor(root layout.Root, node nodestate.Node) *embed.Config {
	at := func(scheme, host string, port int) []url.URL {
		return []url.URL{{Scheme: scheme, Host: fmt.Sprintf("%s:%d", host, port)}}
	}
	mutualTLS := func(pair string) transport.TLSInfo {
		file := func(name string) string { return root.Path(layout.PKI, "etcd", name) }
		return transport.TLSInfo{CertFile: file(pair + ".crt"), KeyFile: file(pair + ".key"), TrustedCAFile: file("ca.crt"), ClientCertAuth: true}
	}
	config := embed.NewConfig()
	config.Name, config.Dir, config.LogLevel = node.Name, root.Path(layout.EtcdData), "warn"
	config.AdvertiseClientUrls = at("https", node.Host(), layout.EtcdClientPort)
	config.ListenClientUrls = append(at("https", "127.0.0.1", layout.EtcdClientPort), config.AdvertiseClientUrls...)
	config.AdvertisePeerUrls = at("https", node.Host(), layout.EtcdPeerPort)
	config.ListenPeerUrls = config.AdvertisePeerUrls
	config.ListenMetricsUrls = at("http", "127.0.0.1", layout.EtcdMetricsPort)
	config.ClientTLSInfo, config.PeerTLSInfo = mutualTLS("server"), mutualTLS("peer")
	// A restored database may be over the default quota, and the alarm would outlast this server.
	config.QuotaBackendBytes = -1
	config.InitialCluster, config.ClusterState = node.Etcd.InitialCluster, embed.ClusterStateFlagExisting
	if !node.Etcd.HasRun {
		config.ClusterState = embed.ClusterStateFlagNew
	}
	return config
}
