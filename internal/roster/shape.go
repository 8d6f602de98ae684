package roster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
)

// Shape says where a cluster keeps its data. The zero value is one etcd, stacked on the masters.
type Shape struct {
	// DedicatedEtcd means that only the etcd role has a member, and ExternalEtcd that no node has.
	DedicatedEtcd bool `json:"dedicatedEtcd,omitempty"`
	ExternalEtcd  bool `json:"externalEtcd,omitempty"`
	// EtcdServers are the members of an external etcd, each as host:port.
	EtcdServers []string `json:"etcdServers,omitempty"`
	// Events means that each member has a second one beside it, of an etcd that holds only Events.
	Events bool `json:"eventsEtcd,omitempty"`
}

// Runs reports whether a node with these roles runs the component in a cluster of this shape.
func (s Shape) Runs(roles []Role, name component.Name) bool {
	switch {
	case !name.IsEtcd():
		return Runs(roles, name)
	case s.ExternalEtcd, name == component.Events && !s.Events:
		return false
	}
	return slices.Contains(roles, Etcd) || !s.DedicatedEtcd && slices.Contains(roles, ControlPlane)
}

// Loan, as the value of the etcd role's label, marks a master that has that role only until the etcd nodes vote.
const Loan = "until-dedicated"

// Lends reports whether the Node has the etcd role as a Loan.
func Lends(node *corev1.Node) bool { return node.Labels[Etcd.Label()] == Loan }
