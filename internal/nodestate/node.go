package nodestate

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

// Node holds the values that differ from one node to the next.
type Node struct {
	// Cluster is the SHA-256 of the cluster CA's public key. It says which cluster the machine belongs to.
	Cluster string     `json:"cluster"`
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	// SecondAddress is the node's address of the other family, in a dual-stack cluster.
	SecondAddress netip.Addr `json:"secondAddress,omitzero"`
	// OtherAddresses are the host's further addresses, from which etcd's peers may see it connect.
	OtherAddresses []netip.Addr `json:"otherAddresses,omitempty"`
	// CloudAddress is where API servers call the kubelet, if a cloud has made that another than Address.
	CloudAddress netip.Addr `json:"cloudAddress,omitzero"`
	// AltNames are this node's own extra names in its API server's certificate.
	AltNames []string `json:"altNames,omitempty"`
	// DeclaredNames are those among them that came from the configuration, and go when it drops them.
	DeclaredNames []string `json:"declaredNames,omitempty"`
	// SharedNames are the names and addresses in every API server's certificate.
	SharedNames []string `json:"sharedNames,omitempty"`
	Zone        string   `json:"zone,omitempty"`
	// Components lists what the node runs, and has the keys for. Empty stands for the whole boot path.
	Components []component.Name `json:"components,omitempty"`
	// Etcd is nil on a node with no etcd member.
	Etcd *Member `json:"etcd,omitempty"`
	// Events is its member of the etcd for Events.
	Events *Member `json:"events,omitempty"`
	// EtcdEndpoint is the load balancer in front of etcd as host:port, if there is one.
	EtcdEndpoint string `json:"etcdEndpoint,omitempty"`
}

// Member describes a node's etcd member.
type Member struct {
	// ID is zero for the member that founded the cluster, until the checkpointer has asked etcd.
	ID             uint64 `json:"id,string,omitempty"`
	InitialCluster string `json:"initialCluster"`
	// HasRun is set once the member has a log. From then on it is never started without one.
	HasRun bool `json:"hasRun"`
	// Removed means that etcd no longer has this member, and that its data is being deleted.
	Removed bool `json:"removed,omitempty"`
	// Founding is set for a member that founds an etcd for Events, and is that cluster's token.
	Founding string `json:"founding,omitempty"`
}

// WorkerComponents returns what a node with no role runs.
func WorkerComponents() []component.Name {
	return []component.Name{component.Checkpointer, component.Proxy}
}

// Member returns the node's member of the etcd that the component runs, or nil.
func (n Node) Member(name component.Name) *Member {
	if name == component.Events {
		return n.Events
	}
	return n.Etcd
}

// Runs reports whether the component belongs on this node.
func (n Node) Runs(name component.Name) bool {
	if name.IsEtcd() {
		return n.Member(name) != nil && !n.Member(name).Removed
	}
	return len(n.Components) == 0 || slices.Contains(n.Components, name)
}

// IsServer reports whether the node has a role, and so the cluster's keys.
func (n Node) IsServer() bool {
	return len(n.Components) == 0 || slices.ContainsFunc(n.Components, func(name component.Name) bool {
		return !slices.Contains(WorkerComponents(), name)
	})
}

// Endpoints lists the servers that a node's proxy may use, each as host:port.
type Endpoints struct {
	API    []string `json:"api"`
	Etcd   []string `json:"etcd,omitempty"`
	Events []string `json:"events,omitempty"`
	// EtcdEndpoint is a load balancer that the proxy prefers to the members, which it uses while that is down.
	EtcdEndpoint string `json:"etcdEndpoint,omitempty"`
	// Near holds the addresses of the servers in the node's zone.
	Near []netip.Addr `json:"near,omitempty"`
}

// NodeFile returns the file of node values.
func NodeFile(root layout.Root) File[Node] { return File[Node](root.Path(layout.State, "node.json")) }

// EndpointsFile returns the file that the proxy follows.
func EndpointsFile(root layout.Root) File[Endpoints] {
	return File[Endpoints](root.Path(layout.State, "endpoints.json"))
}

// SandboxImageFile returns the file that names the runtime's sandbox image, which containerd 2 does not tell over CRI.
func SandboxImageFile(root layout.Root) File[string] {
	return File[string](root.Path(layout.SandboxImage))
}

// Host returns the address as it stands in a URL.
func (n Node) Host() string {
	if n.Address.Is6() {
		return "[" + n.Address.String() + "]"
	}
	return n.Address.String()
}

// Expand replaces the references to node values in a program's arguments, and leaves all other text alone.
func (n Node) Expand(args []string) []string {
	pairs := []string{"$(NODE_NAME)", n.Name, "$(NODE_ADDRESS)", n.Address.String(), "$(NODE_HOST)", n.Host()}
	if n.Etcd != nil {
		pairs = append(pairs, "$(NODE_ETCD_CLUSTER)", n.Etcd.InitialCluster)
	}
	if events := n.Events; events != nil {
		state := "existing"
		if events.Founding != "" && !events.HasRun {
			state = "new"
		}
		pairs = append(pairs, "$(NODE_EVENTS_CLUSTER)", events.InitialCluster, "$(NODE_EVENTS_STATE)", state,
			"$(NODE_EVENTS_TOKEN)", cmp.Or(events.Founding, string(component.Events)))
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(args))
	for i, arg := range args {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}
