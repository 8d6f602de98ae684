package host

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Network is a snapshot of the host's interfaces, addresses and main routing table.
type Network struct {
	Interfaces []string
	Addresses  []InterfaceAddress
	Routes     []Route
}

// InterfaceAddress is an address that other machines could reach.
type InterfaceAddress struct {
	Address   netip.Addr
	Interface string
	// Fleeting marks IPv6 privacy addresses and deprecated ones, which are never chosen unasked.
	Fleeting bool
}

// Route is an entry of the main table.
type Route struct {
	To        netip.Prefix
	Interface string
	Source    netip.Addr
	Metric    int
	// Advertised means that the route was learned from an IPv6 router.
	Advertised bool
}

// Choice is the node's address and how it was found.
type Choice struct {
	Address   netip.Addr
	Interface string
	// Reason completes the sentence "using 192.0.2.11 on eth0, …".
	Reason string
	// Others are the host's further addresses of both families: the chosen interface's in order, then the rest.
	Others []netip.Addr
}

// IsPodInterface reports whether a network plug-in or kube-proxy makes interfaces of this name.
func IsPodInterface(name string) bool {
	prefixes := []string{"cni", "flannel", "cali", "tunl0", "vxlan.calico", "vxlan-v6.calico", "cilium_", "lxc_health", "kube-", "nodelocaldns"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// Choose picks the node's address: the given one, else the interface's, else that of the default route.
// ipv6 selects the family when no address is given.
func (n Network) Choose(address netip.Addr, iface string, ipv6 bool) (Choice, error) {
	chosen, reason, err := n.choose(address.Unmap(), iface, ipv6)
	if err != nil {
		return Choice{}, err
	}
	choice := Choice{Address: chosen.Address, Interface: chosen.Interface, Reason: reason}
	for _, other := range n.Addresses {
		if other.Address != chosen.Address && !other.Fleeting && !IsPodInterface(other.Interface) {
			choice.Others = append(choice.Others, other.Address)
		}
	}
	slices.SortFunc(choice.Others, netip.Addr.Compare)
	choice.Others = slices.Compact(choice.Others)
	distance := func(a netip.Addr) int {
		if slices.Contains(n.Addresses, InterfaceAddress{Address: a, Interface: chosen.Interface}) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(choice.Others, func(a, b netip.Addr) int { return distance(a) - distance(b) })
	return choice, nil
}

// ChooseSource picks the address from which the kernel sends to the cluster, or a lasting one of the same interface.
func (n Network) ChooseSource(source, cluster netip.Addr) (Choice, error) {
	var iface string
	if i := slices.IndexFunc(n.Addresses, func(a InterfaceAddress) bool { return a.Address == source }); i >= 0 && n.Addresses[i].Fleeting {
		source, iface = netip.Addr{}, n.Addresses[i].Interface
	}
	choice, err := n.Choose(source, iface, cluster.Is6())
	choice.Reason = "which has the route to " + cluster.String()
	return choice, err
}

func (n Network) choose(address netip.Addr, iface string, ipv6 bool) (InterfaceAddress, string, error) {
	refuse := func(format string, args ...any) (InterfaceAddress, string, error) {
		return InterfaceAddress{}, "", fmt.Errorf("%s\n  this host has %s\n  choose one with --address or --interface", fmt.Sprintf(format, args...), n.describe())
	}
	if iface != "" && !slices.Contains(n.Interfaces, iface) {
		return refuse("there is no interface %q", iface)
	}
	if address.IsValid() {
		for _, a := range n.Addresses {
			if a.Address == address && (iface == "" || a.Interface == iface) {
				return a, "as given", nil
			}
		}
		return refuse("%s is not an address at which other machines can reach %s", address, cmp.Or(iface, "this host"))
	}
	family := "IPv4"
	if ipv6 {
		family = "IPv6"
	}
	if iface != "" {
		if found := n.candidates(iface, ipv6); len(found) > 0 {
			return found[0], "the first address of that interface", nil
		}
		return refuse("%s has no usable %s address", iface, family)
	}
	if a, ok := n.ofDefaultRoute(ipv6); ok {
		return a, "which has the default route", nil
	}
	found := n.candidates("", ipv6)
	switch {
	case len(found) == 0:
		return refuse("no interface has a usable %s address", family)
	case slices.ContainsFunc(found, func(a InterfaceAddress) bool { return a.Interface != found[0].Interface }):
		return refuse("there is no %s default route to choose an address by", family)
	}
	return found[0], "the only interface with an " + family + " address", nil
}

func (n Network) ofDefaultRoute(ipv6 bool) (InterfaceAddress, bool) {
	routes := slices.SortedStableFunc(slices.Values(n.Routes), func(a, b Route) int { return cmp.Compare(a.Metric, b.Metric) })
	for _, route := range routes {
		if route.To.Bits() != 0 || route.To.Addr().Is6() != ipv6 || route.Interface == "" {
			continue
		}
		for _, a := range n.Addresses {
			if a.Address == route.Source {
				return a, true
			}
		}
		if found := n.candidates(route.Interface, ipv6); len(found) > 0 {
			return found[0], true
		}
	}
	return InterfaceAddress{}, false
}

// candidates lists the lasting addresses of one interface, or of all that are not for pods.
func (n Network) candidates(iface string, ipv6 bool) []InterfaceAddress {
	return slices.DeleteFunc(slices.Clone(n.Addresses), func(a InterfaceAddress) bool {
		wanted := a.Interface == iface || iface == "" && !IsPodInterface(a.Interface)
		return !wanted || a.Fleeting || a.Address.Is6() != ipv6
	})
}

func (n Network) describe() string {
	var parts []string
	for _, a := range n.Addresses {
		if !IsPodInterface(a.Interface) {
			parts = append(parts, fmt.Sprintf("%s on %s", a.Address, a.Interface))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "only loopback and link-local addresses")
}
