package config

import (
	"cmp"
	"net/netip"
	"slices"
)

// DefaultName is the name of a cluster that was given none.
const DefaultName = "keelson"

// defaultRanges holds the IPv4 and the IPv6 default of one list.
type defaultRanges struct{ v4, v6 string }

var (
	defaultPods     = defaultRanges{"10.2.0.0/16", "fd00:10:2::/56"}
	defaultServices = defaultRanges{"10.3.0.0/24", "fd00:10:3::/112"}
)

func (p *parser) setDefaults(running *Cluster) {
	p.Name = cmp.Or(p.Name, DefaultName)
	p.Network.Provider = cmp.Or(p.Network.Provider, Flannel)
	p.Etcd.Placement = cmp.Or(p.Etcd.Placement, Stacked)
	for i := range p.Nodes {
		p.Nodes[i].Role = cmp.Or(p.Nodes[i].Role, RoleWorker)
	}
	p.setDefaultRanges()
	p.setDefaultVersions(running)
}

// setDefaultRanges gives an omitted list the families of the other, or else the family of the first master.
func (p *parser) setDefaultRanges() {
	network := &p.Network
	model := network.PodCIDRs
	if len(model) == 0 {
		model = network.ServiceCIDRs
	}
	if len(model) == 0 {
		model = []netip.Prefix{netip.MustParsePrefix(defaultPods.v4)}
		first := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.Role == RoleControlPlane && n.Address.IsValid() })
		if first >= 0 && p.Nodes[first].Address.Is6() {
			model[0] = netip.MustParsePrefix(defaultPods.v6)
		}
	}
	if len(network.PodCIDRs) == 0 {
		network.PodCIDRs = defaultPods.like(model)
	}
	if len(network.ServiceCIDRs) == 0 {
		network.ServiceCIDRs = defaultServices.like(model)
	}
}

func (d defaultRanges) like(model []netip.Prefix) []netip.Prefix {
	var ranges []netip.Prefix
	for _, other := range model {
		prefix := netip.MustParsePrefix(d.v4)
		if other.Addr().Is6() {
			prefix = netip.MustParsePrefix(d.v6)
		}
		if !slices.Contains(ranges, prefix) {
			ranges = append(ranges, prefix)
		}
	}
	return ranges
}

// setDefaultVersions writes down the versions that do not follow from kubernetesVersion or from the build,
// so that a later Keelson with other defaults renders the same cluster.
func (p *parser) setDefaultVersions(running *Cluster) {
	if running == nil {
		running = &Cluster{}
	}
	p.KubernetesVersion = cmp.Or(p.KubernetesVersion, running.KubernetesVersion, DefaultKubernetesVersion)
	kubernetes, _ := parseRelease(p.KubernetesVersion)
	defaults := defaultVersions(kubernetes.minor)
	if p.Components == nil {
		p.Components = map[string]Component{}
	}
	for _, name := range ComponentNames() {
		component := p.Components[name]
		component.Version = cmp.Or(component.Version, running.Components[name].Version, defaults[name])
		if component.Version != "" && p.Runs(name) {
			p.Components[name] = component
		}
	}
}
