package config

import (
	"net"
	"net/netip"
	"slices"
	"strconv"

	"keelson.dev/keelson/internal/layout"
)

// ClusterDomain is the DNS suffix of Services.
const ClusterDomain = "cluster.local"

// APIServiceAddress returns the address of the Service default/kubernetes.
func (n Network) APIServiceAddress() netip.Addr { return nth(n.ServiceCIDRs[0], 1) }

// DNSAddress returns the address of the cluster's DNS Service.
func (n Network) DNSAddress() netip.Addr { return nth(n.ServiceCIDRs[0], 10) }

func nth(prefix netip.Prefix, n int) netip.Addr {
	address := prefix.Masked().Addr()
	for range n {
		address = address.Next()
	}
	return address
}

// NodePrefixBits returns the length of the prefix that each node gets from a pod range.
func NodePrefixBits(pods netip.Prefix) int {
	if pods.Addr().Is4() {
		return 24
	}
	return 64
}

// Node returns the declared node of that name.
func (c *Cluster) Node(name string) (Node, bool) {
	i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name })
	if i < 0 {
		return Node{}, false
	}
	return c.Nodes[i], true
}

// Server returns the URL at which people reach the API: the endpoint, or else the first master with an address.
// It is empty when the configuration names neither.
func (c *Cluster) Server() string {
	if c.API.Endpoint != "" {
		return "https://" + c.API.Endpoint
	}
	for _, node := range c.Nodes {
		if node.Role == RoleControlPlane && node.Address.IsValid() {
			return "https://" + net.JoinHostPort(node.Address.String(), strconv.Itoa(layout.APIPort))
		}
	}
	return ""
}

// SharedNames returns the names and addresses that every API server's certificate carries.
func (c *Cluster) SharedNames() []string {
	names := []string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + ClusterDomain,
		"localhost", "127.0.0.1", "::1",
	}
	for _, services := range c.Network.ServiceCIDRs {
		names = append(names, nth(services, 1).String())
	}
	if host, _, err := net.SplitHostPort(c.API.Endpoint); err == nil {
		names = append(names, host)
	}
	for _, name := range c.API.AltNames {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
