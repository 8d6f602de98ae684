package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/host"
)

// ownProcesses are the cluster's programs as the kernel names them, in at most 15 characters.
var ownProcesses = []string{"baton", "bootstrap", "checkpointer", "controller", "proxy", "etcd", "kube-apiserver", "kube-controller", "kube-scheduler", "kube-proxy", "kubelet", "calico-node", "calico"}

func judgePorts(f Facts, w Want) Finding {
	if f.Listeners == nil {
		return say(Warning, "cannot tell which ports are taken")
	}
	var taken, fix []string
	for _, port := range w.ports() {
		process, listening := f.Listeners[port.Number]
		name, _, _ := strings.Cut(process, " (")
		switch {
		case !listening:
		case w.Claimed && (name == "" || slices.Contains(ownProcesses, name)):
		case name == "kubelet": // start restarts it
		default:
			taken = append(taken, fmt.Sprintf("port %d, which %s needs, is taken by %s", port.Number, port.User, cmp.Or(process, "another process")))
			remedy := fmt.Sprintf("ss -ltnp 'sport = :%d'   # then stop and disable that service", port.Number)
			if !w.Claimed && len(f.Leftovers) > 0 && slices.Contains(ownProcesses, name) {
				remedy = "# another cluster's pods are running, and bootstrap reset stops them"
			}
			if !slices.Contains(fix, remedy) {
				fix = append(fix, remedy)
			}
		}
	}
	if len(taken) > 0 {
		return say(Failure, "%s", strings.Join(taken, "; ")).fix(fix...)
	}
	return say(OK, "no other program has the node's ports")
}

func judgeRoutes(f Facts, w Want) Finding {
	if f.Network == nil {
		return say(Warning, "cannot read the host's routes")
	}
	result := say(OK, "the pod and Service ranges overlap none of the host's networks")
	for i, cluster := range w.ranges() {
		kind, fix := "pod", "# choose a free range in network.podCIDRs or --pod-cidr, and render again"
		if i >= len(w.PodRanges) {
			kind, fix = "Service", "# choose a free range in network.serviceCIDRs or --service-cidr, and render again"
		}
		for _, a := range f.Network.Addresses {
			if cluster.Contains(a.Address) && !host.IsPodInterface(a.Interface) {
				return say(Failure, "the %s range %s holds this host's address %s on %s", kind, cluster, a.Address, a.Interface).fix(fix)
			}
		}
		for _, route := range f.Network.Routes {
			// A VPN spells its default route as two halves.
			if route.To.Bits() <= 1 || host.IsPodInterface(route.Interface) || !route.To.Overlaps(cluster) {
				continue
			}
			switch {
			case route.To.Bits() < cluster.Bits():
				result = say(Warning, "the %s range %s hides a part of the route to %s on %s", kind, cluster, route.To, route.Interface).fix(fix)
			case !w.Claimed: // in a running cluster such a route leads to another node's pods
				return say(Failure, "the %s range %s overlaps the route to %s on %s", kind, cluster, route.To, route.Interface).fix(fix)
			}
		}
	}
	return result
}

// judgeFamilies asks for both families on the node's own interface, since flannel can use only one.
func judgeFamilies(f Facts, w Want) Finding {
	if f.Network == nil {
		return say(Warning, "cannot read the host's addresses")
	}
	if len(w.PodRanges) < 2 {
		return say(OK, "the cluster has one address family")
	}
	own, err := f.Network.Choose(w.Address, "", w.PodRanges[0].Addr().Is6())
	if err != nil {
		return say(Warning, "cannot tell which interface the node will use, and it needs an address of each family")
	}
	other, err := f.Network.Choose(netip.Addr{}, own.Interface, !own.Address.Is6())
	if err == nil {
		return say(OK, "%s has %s and %s", own.Interface, own.Address, other.Address)
	}
	elsewhere := slices.ContainsFunc(own.Others, func(a netip.Addr) bool { return a.Is6() != own.Address.Is6() })
	if elsewhere && !w.flannel() {
		return say(Warning, "%s has only the family of %s, so the node takes its other address from another interface", own.Interface, own.Address)
	}
	return say(Failure, "the cluster has both address families, and %s has a lasting address only in that of %s", own.Interface, own.Address).fix(
		"# give " + own.Interface + " an address of the other family, or choose another interface with --interface")
}

const resolvConf = "/etc/resolv.conf"

// upstreamResolvConfs are where systemd-resolved and NetworkManager list the servers behind their stubs.
var upstreamResolvConfs = []string{"/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"}

// upstreamResolvConf returns the file that pods need in place of one that names a loopback resolver, or "".
func (f Facts) upstreamResolvConf() string {
	if !slices.ContainsFunc(f.Resolvers[resolvConf], netip.Addr.IsLoopback) {
		return ""
	}
	for _, path := range upstreamResolvConfs {
		if servers, exists := f.Resolvers[path]; exists && !slices.ContainsFunc(servers, netip.Addr.IsLoopback) {
			return path
		}
	}
	return ""
}

func judgeResolver(f Facts, _ Want) Finding {
	const fix = "# list a name server that pods can reach in " + resolvConf + ", or name another file in kubelet.resolvConf"
	servers, exists := f.Resolvers[resolvConf]
	upstream := f.upstreamResolvConf()
	switch {
	case !exists:
		return say(Failure, "%s cannot be read, and the kubelet starts no pod without it", resolvConf).fix(fix)
	case len(servers) == 0 || upstream != "" && len(f.Resolvers[upstream]) == 0:
		return say(Warning, "%s names no server, so CoreDNS has nowhere to forward to", cmp.Or(upstream, resolvConf)).fix(fix)
	case upstream != "":
		return say(Handled, "%s names a local stub; start gives pods %s instead", resolvConf, upstream)
	case slices.ContainsFunc(servers, netip.Addr.IsLoopback):
		return say(Warning, "%s names a resolver on loopback, where CoreDNS would forward to itself", resolvConf).fix(fix)
	}
	return say(OK, "pods can use the host's name servers")
}

func judgeProxy(f Facts, w Want) Finding {
	const dropIn = "/etc/systemd/system/containerd.service.d/http-proxy.conf"
	direct := []string{"localhost", "127.0.0.1"}
	for _, prefix := range w.ranges() {
		direct = append(direct, prefix.String())
	}
	noProxy := strings.Join(direct, ",")
	switch {
	case f.Runtime.Name == "":
		return say(Warning, needsRuntime)
	case w.HTTPProxy:
		return say(Handled, "the cluster has httpProxy; start gives it to containerd, and cluster traffic ignores it")
	case f.Proxy.Set && !f.Runtime.Proxy.Set:
		return say(Warning, "HTTPS_PROXY is set here but not for containerd, which pulls the images; cluster traffic ignores it").fix(
			"mkdir -p "+parentOf(dropIn),
			fmt.Sprintf(`printf '[Service]\nEnvironment="HTTPS_PROXY=%%s" "NO_PROXY=%s"\n' "$(echo "${HTTPS_PROXY:-$https_proxy}" | sed 's/%%/%%%%/g')" > %s`, noProxy, dropIn),
			"systemctl daemon-reload && systemctl restart containerd")
	case f.Kubelet.Proxy.Set:
		return say(Handled, "the kubelet has HTTPS_PROXY; start unsets it, since the kubelet talks only to the cluster")
	case f.Runtime.Proxy.Set:
		return say(Handled, "containerd pulls through HTTPS_PROXY; cluster traffic ignores it")
	}
	return say(OK, "no HTTP proxy is set")
}

// parseProxy reads NAME=value items.
func parseProxy(environment []string) Proxy {
	var proxy Proxy
	for _, item := range environment {
		if name, value, _ := strings.Cut(item, "="); strings.EqualFold(name, "HTTPS_PROXY") {
			proxy.Set = proxy.Set || strings.Trim(value, `"'`) != ""
		}
	}
	return proxy
}
