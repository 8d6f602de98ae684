package nodestate

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"

	"keelson.dev/keelson/internal/component"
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
	e.API, e.Etcd, e.Events = move(e.API), move(e.Etcd), move(e.Events)
	return e
}

// Voters returns those of the etcd that the component runs.
func (e Endpoints) Voters(name component.Name) []string {
	if name == component.Events {
		return e.Events
	}
	return e.Etcd
}

// ToEtcd returns every way to the main etcd: the load balancer, if the node uses one, and then the members.
func (e Endpoints) ToEtcd() []string {
	if e.EtcdEndpoint == "" {
		return e.Etcd
	}
	return slices.Concat([]string{e.EtcdEndpoint}, e.Etcd)
}

// Equal reports whether both would be stored alike.
func (e Endpoints) Equal(other Endpoints) bool {
	mine, _ := json.Marshal(e) // it cannot fail for this type
	theirs, _ := json.Marshal(other)
	return bytes.Equal(mine, theirs)
}
