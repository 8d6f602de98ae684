package config

import (
	"net/netip"
	"slices"
)

// reserved are the ranges whose addresses a pod or Service cannot use.
var reserved = []string{"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "::/96", "fe80::/10", "ff00::/8"}

// usedRange is a pod or Service range with its place in the file.
type usedRange struct {
	netip.Prefix
	field, use string
}

func (r usedRange) describe(p *parser) string {
	if !p.given(parent(r.field)) {
		return "the default " + r.use + " range " + r.String() + "; set " + parent(r.field)
	}
	return "the " + r.use + " range " + r.String()
}

func (p *parser) checkNetwork() {
	p.clean("network.provider", (*string)(&p.Network.Provider), oneOf(Flannel, Calico, Canal, NoNetwork))
	p.clean("network.interface", &p.Network.Interface, interfaceName)
	p.checkNetworkManifest()
	before := len(p.problems)
	pods := p.checkRanges("network.podCIDRs", "pod", p.Network.PodCIDRs)
	services := p.checkRanges("network.serviceCIDRs", "Service", p.Network.ServiceCIDRs)
	if len(p.problems) == before && len(pods) == len(p.Network.PodCIDRs) && len(services) == len(p.Network.ServiceCIDRs) {
		p.checkFamilies(pods, services)
	}
	for _, r := range pods {
		p.checkPodRange(r)
	}
	for _, r := range services {
		p.checkServiceRange(r)
		for _, other := range pods {
			if blamed := r; r.Overlaps(other.Prefix) {
				if !p.given("network.serviceCIDRs") {
					blamed, other = other, r
				}
				p.fail(blamed.field, blamed.String(), "overlaps %s", other.describe(p))
			}
		}
	}
	for _, r := range slices.Concat(pods, services) {
		p.checkNobodyIn(r)
	}
}

// checkRanges returns those of a list's ranges that are worth a closer look.
func (p *parser) checkRanges(field, use string, prefixes []netip.Prefix) []usedRange {
	var ranges []usedRange
	for i, prefix := range prefixes {
		r := usedRange{prefix, item(field, i), use}
		special := slices.IndexFunc(reserved, func(text string) bool { return netip.MustParsePrefix(text).Overlaps(prefix) })
		switch {
		case !prefix.IsValid():
		case slices.ContainsFunc(ranges, func(other usedRange) bool { return family(other.Addr()) == family(prefix.Addr()) }):
			p.fail(r.field, r.String(), "is a second %s range; give one, or one of each family", family(prefix.Addr()))
		case special >= 0:
			p.fail(r.field, r.String(), "overlaps the reserved range %s", reserved[special])
		default:
			ranges = append(ranges, r)
		}
	}
	return ranges
}

func (p *parser) checkFamilies(pods, services []usedRange) {
	if !slices.EqualFunc(pods, services, func(a, b usedRange) bool { return family(a.Addr()) == family(b.Addr()) }) {
		p.fail("network.serviceCIDRs", services[0].String(), "must have the same address families, in the same order, as the pod ranges %v", p.Network.PodCIDRs)
		return
	}
	primary := family(services[0].Addr())
	for i, node := range p.Nodes {
		// An API server refuses to advertise an address of another family than its Service's.
		mustMatch := len(services) == 1 || node.Role == RoleControlPlane || node.Role == RoleAPI
		if node.Address.IsValid() && mustMatch && family(node.Address) != primary {
			p.fail(item("nodes", i)+".address", node.Address.String(), "node %s has an %s address, but the first Service range, %s, is %s",
				node.Name, family(node.Address), services[0], primary)
		}
	}
}

func (p *parser) checkPodRange(r usedRange) {
	// The controller manager keeps a bitmap of an IPv6 range's node ranges, and refuses a larger one.
	const mostIPv6Bits = 16
	each := NodePrefixBits(r.Prefix)
	switch spare := each - r.Bits(); {
	case spare < 0:
		p.fail(r.field, r.String(), "a /%d cannot give each node a /%d; use a larger range, such as a /%d", r.Bits(), each, each-8)
	case r.Addr().Is6() && spare > mostIPv6Bits:
		p.fail(r.field, r.String(), "is too large: with a /%d for each node, Kubernetes takes at most a /%d", each, each-mostIPv6Bits)
	case len(p.Nodes) > 1<<spare:
		p.fail(r.field, r.String(), "has a /%d for only %d of the %d nodes", each, 1<<spare, len(p.Nodes))
	case spare == 0:
		p.warn(r.field, r.String(), "has room for one node only, and cannot be changed later")
	}
}

func (p *parser) checkServiceRange(r usedRange) {
	if smallest := r.Addr().BitLen() - 4; r.Bits() > smallest {
		p.fail(r.field, r.String(), "is too small: DNS takes the tenth address, so it needs at least a /%d", smallest)
	}
	if r.Addr().Is6() && r.Bits() < 64 {
		p.fail(r.field, r.String(), "is too large: Kubernetes takes at most a /64, and a /112 is usual")
	}
}

func (p *parser) checkNobodyIn(r usedRange) {
	for i, node := range p.Nodes {
		if r.Contains(node.Address) {
			p.fail(item("nodes", i)+".address", node.Address.String(), "node %s lies inside %s", node.Name, r.describe(p))
		}
	}
	if endpoint, err := netip.ParseAddrPort(p.API.Endpoint); err == nil && r.Contains(endpoint.Addr()) {
		p.fail("api.endpoint", p.API.Endpoint, "lies inside %s", r.describe(p))
	}
}

func family(address netip.Addr) string {
	if address.Is6() {
		return "IPv6"
	}
	return "IPv4"
}
