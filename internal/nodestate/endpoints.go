package nodestate

import (
	"net/netip"
	"slices"
)

// Others returns the addresses of the listed servers, apart from the node itself.
func (e Endpoints) Others(node Node) []netip.Addr {
	var others []netip.Addr
	for _, server := range slices.Concat(e.API, e.Etcd) {
		if at, err := netip.ParseAddrPort(server); err == nil && at.Addr() != node.Address && !slices.Contains(others, at.Addr()) {
			others = append(others, at.Addr())
		}
	}
	return others
}

// Moved returns the lists as they are once a server has changed its address.
func (e Endpoints) Moved(from, to netip.Addr) Endpoints {
	move := func(servers []string) []string {
		servers = slices.Clone(servers)
		for i, server := range servers {
			if at, err := netip.ParseAddrPort(server); err == nil && at.Addr() == from {
				servers[i] = netip.AddrPortFrom(to, at.Port()).String()
			}
		}
		return servers
	}
	return Endpoints{API: move(e.API), Etcd: move(e.Etcd)}
}
