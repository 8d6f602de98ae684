package kube

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// FailoverFrom returns a Failover that knows from the start the other ways to the cluster that the kubeconfigs hold.
func FailoverFrom(rules *clientcmd.ClientConfigLoadingRules) (*Failover, error) {
	config, err := ConfigFrom(rules)
	if err != nil {
		return nil, err
	}
	raw, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	f, err := NewFailover(config)
	if err == nil {
		f.Learn(siblings(raw))
	}
	return f, err
}

// siblings returns as host:port the servers of the contexts that have the current one's CA and user.
// The CA alone is not enough: two clusters may have been given the same one.
func siblings(raw *clientcmdapi.Config) (addresses []string) {
	current := raw.Contexts[raw.CurrentContext]
	if current == nil || raw.Clusters[current.Cluster] == nil {
		return nil
	}
	for _, other := range raw.Contexts {
		cluster := raw.Clusters[other.Cluster]
		if cluster == nil || other.AuthInfo != current.AuthInfo || !sameCA(cluster, raw.Clusters[current.Cluster]) {
			continue
		}
		if address, secure := strings.CutPrefix(strings.TrimSuffix(cluster.Server, "/"), "https://"); secure && !strings.Contains(address, "/") {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func sameCA(a, b *clientcmdapi.Cluster) bool {
	return (a.CertificateAuthority != "" || len(a.CertificateAuthorityData) > 0) &&
		a.CertificateAuthority == b.CertificateAuthority && bytes.Equal(a.CertificateAuthorityData, b.CertificateAuthorityData)
}
