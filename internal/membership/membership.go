// Package membership decides how the servers and etcd's members follow the nodes' roles. It does no I/O.
package membership

import (
	"net/netip"
	"time"

	"keelson.dev/keelson/internal/roster"
)

// Cluster is all that decides the next step.
type Cluster struct {
	// Nodes holds every machine that has a Node or a record. Workers that nothing is asked of may be left out.
	Nodes   []Node
	Servers []roster.Server
	// Members is empty when etcd is external, or did not answer.
	Members []Member
	// EventsMembers is the same for the etcd for Events, and EventsSilentFor how long it has been empty since the last founding.
	EventsMembers   []Member
	EventsSilentFor time.Duration
	// Fresh is a token that no earlier founding has had.
	Fresh string
	roster.Shape
	// EtcdNodes is how many nodes the configuration gives the etcd role.
	EtcdNodes int
	// TaintedMasters says that masters are not schedulable.
	TaintedMasters bool
	// Deferred holds each Step.Subject whose last step failed. It gets no other, so that the other nodes get theirs.
	Deferred map[string]bool
}

// Node is one machine. The zero value of each observation means "no" or "not known".
type Node struct {
	Name string
	// Exists says that it has a Node, whose labels give Roles and whose annotation gives Progress.
	Exists   bool
	Ready    bool
	Roles    []roster.Role
	Progress roster.Progress
	// Lends says that its etcd role is a roster.Loan.
	Lends bool
	Zone  string
	// Down says that its kubelet has stopped reporting, and Addresses are those that it last reported.
	Down      bool
	Addresses []netip.Addr
	// UID tells its Node from an earlier one of that name. Tainted says that it has the masters' taint.
	UID     string
	Tainted bool
	// Key is empty unless the node was admitted. Address and Hostname come from the same record.
	Key      []byte
	Address  netip.Addr
	Hostname string
	// Pending is the role that its token gave it, until that is a label.
	Pending roster.Role
	// Remove means that the operator has asked for its removal.
	Remove bool
	// ServesAPI says that its API server answered that it is ready.
	ServesAPI bool
	// RolesFor is how long its labels have been as they are, and PhaseFor how long its server has been in its phase.
	RolesFor, PhaseFor time.Duration
}

// Member is one member of etcd.
type Member struct {
	ID uint64
	// Name is empty until the member has started. Address is that of its peer URL.
	Name            string
	Address         netip.Addr
	Learner, Leader bool
	// Healthy means that it answers and has a leader.
	Healthy bool
	// SilentFor is how long it has not been healthy, and ListedFor how long it has been a member.
	SilentFor, ListedFor time.Duration
}

// Refusal says why something that was asked of a node is not being done.
type Refusal struct {
	Node string
	// Reason is the fact and its evidence. Remedy is a shell command line, or empty when waiting is all there is to do.
	Reason, Remedy string
}

func (r *Refusal) Error() string {
	if r.Remedy == "" {
		return r.Reason
	}
	return r.Reason + "\n  run: " + r.Remedy
}
