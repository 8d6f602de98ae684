package roster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// APIAddresses returns the addresses of the API servers that proxies may use: each one's own, and on a dual-stack
// Node the first of the other family. node returns nil for a Node that does not exist.
func APIAddresses(servers []Server, node func(name string) *corev1.Node) []netip.Addr {
	var addresses []netip.Addr
	for _, s := range servers {
		if api, _ := Endpoints([]Server{s}); len(api) == 0 {
			continue
		}
		addresses = append(addresses, s.Address)
		n := node(s.Name)
		if n == nil {
			continue
		}
		for _, listed := range n.Status.Addresses {
			other, err := netip.ParseAddr(listed.Address)
			if err == nil && listed.Type == corev1.NodeInternalIP && other.Is4() != s.Address.Is4() && other.IsGlobalUnicast() {
				addresses = append(addresses, other)
				break
			}
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}
