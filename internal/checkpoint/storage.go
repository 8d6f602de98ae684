package checkpoint

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

// EtcdMove is the refusal of an API server that moves between the node's proxy and etcd's own addresses.
// It is the last one that Refuse looks for, and does not hold if every one of these endpoints leads to the same etcd.
type EtcdMove struct {
	error
	From, To []string
	// Leaves says that the proxy is in From.
	Leaves bool
}

// UsesExternalEtcd reports whether an API server's pod reaches etcd without the node's proxy.
func UsesExternalEtcd(pod *corev1.Pod) bool {
	servers := programOf(component.APIServer, pod).flag("etcd-servers")
	return len(servers) > 0 && !usesProxy(servers)
}

// items returns all that the values of a repeatable, comma-separated flag list.
func items(values []string) []string {
	return slices.DeleteFunc(strings.Split(strings.Join(values, ","), ","), func(item string) bool { return item == "" })
}

// ownOverrides leaves out the override for Events, which comes and goes: its port always leads to an etcd.
func ownOverrides(values []string) []string {
	return slices.DeleteFunc(items(values), func(item string) bool { return item == layout.EventsOverride })
}

// sameExternalEtcd reports whether two values of --etcd-servers share an endpoint, and neither names the node's proxy.
func sameExternalEtcd(from, to []string) bool {
	return !usesProxy(from) && !usesProxy(to) &&
		slices.ContainsFunc(items(to), func(endpoint string) bool { return slices.Contains(items(from), endpoint) })
}

func usesProxy(values []string) bool { return slices.ContainsFunc(items(values), isProxy) }

func isProxy(endpoint string) bool {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	u, err := url.Parse(endpoint)
	return err == nil && u.Port() == strconv.Itoa(layout.ProxyEtcdPort) &&
		(u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}
