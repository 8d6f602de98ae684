package membership

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
)

const (
	// SettleTime is how long a label must have been gone before that counts. It lets one command reach all its nodes.
	SettleTime = 5 * time.Second
	// LeaveTime is how long a server is off the proxies' lists before it loses anything.
	LeaveTime = 4 * time.Second
	// SilenceLimit is how long the learner of a machine that is down stays before it goes to the back of the queue.
	SilenceLimit = 2 * time.Minute
	// learnLimit is the same for any learner that keeps others waiting. It allows for copying a large database.
	learnLimit = 10 * time.Minute
	// unsealTime lets a node take its keys, in case the API server that answers is left over from its last role.
	unsealTime = 2 * time.Second
)

// Action is a kind of step.
type Action int

// The actions, the most urgent first. The roster catches up with etcd before etcd changes again.
const (
	// Wait changes nothing.
	Wait Action = iota
	// WriteRoster stores Step.Servers, after sealing the keys for each entry that NeedsKeys.
	WriteRoster
	// Label gives the Node the label of Step.Role, and ClearPending then takes that role off its record.
	Label
	ClearPending
	// Unlabel takes the label of Step.Role off the Node.
	Unlabel
	// Taint and Untaint set the masters' taint.
	Taint
	Untaint
	// Readdress moves the peer URL of Step.Member to Step.Address.
	Readdress
	// MoveLeader makes Step.Member the leader.
	MoveLeader
	// RemoveMember and Promote act on Step.Member.
	RemoveMember
	Promote
	// AddLearner adds a member at Step.Address.
	AddLearner
	DeleteNode
	DeleteRecord
)

// Step is one write. What comes after it follows from the cluster alone, so a crash loses nothing.
type Step struct {
	Action Action
	// Node is whom it is about. It is empty for a step about the whole roster, or about a member of no known machine.
	Node string
	// Why says what the step does.
	Why string

	// Events says that the step is about the etcd for Events. With WriteRoster it means that clients are about to get a new voter.
	Events  bool
	Servers []roster.Server
	Role    roster.Role
	Member  uint64
	Address netip.Addr
}

// NeedsKeys reports whether the cluster's keys have yet to be sealed into an entry.
func NeedsKeys(s roster.Server) bool {
	return s.Phase == roster.Joining && len(s.Sealed) == 0 && len(s.Key) > 0
}

// Next returns the one change that moves the servers toward the labelled nodes, and all that is Pending.
// It never returns a step after which the healthy voters would be fewer than a quorum, or no API server would serve.
// Members must have been read after Servers.
func Next(c Cluster) (Step, []Refusal) {
	var next Step
	var pending []Refusal
	for _, v := range c.verdicts() {
		if v.Reason != "" {
			pending = append(pending, v.Refusal)
		}
		if v.step.Action != Wait && !c.Deferred[v.step.Subject()] && (next.Action == Wait || v.step.Action < next.Action) {
			next = v.step
		}
	}
	return next, pending
}

// Subject names whose turn the step uses up. A node's member for Events has turns of its own, so its failures delay nothing else.
func (s Step) Subject() string {
	if s.Events {
		return s.Node + " " + string(component.Events)
	}
	return s.Node
}

// Pending returns all that was asked and is not done, with the reason.
func Pending(c Cluster) []Refusal {
	_, pending := Next(c)
	return pending
}

// verdict is what one machine needs next: a step, a wait or a person. The zero value needs nothing.
type verdict struct {
	Refusal
	step Step
}

func take(step Step) verdict { return verdict{Refusal{Node: step.Node, Reason: step.Why}, step} }

func waitFor(node, format string, args ...any) verdict {
	return verdict{Refusal: Refusal{Node: node, Reason: node + " waits for " + fmt.Sprintf(format, args...)}}
}

func refuse(r *Refusal) verdict { return verdict{Refusal: *r} }

// verdicts returns steps that are each safe now, but not one after another.
func (c Cluster) verdicts() []verdict {
	if c.knowsMembers() {
		// Nothing may be judged by a roster that lacks a voter.
		if v, needed := c.restore(); needed {
			return []verdict{v}
		}
		if v, needed := c.noteSlip(); needed {
			return []verdict{v}
		}
	}
	var all []verdict
	for _, s := range c.Servers {
		all = append(all, c.forServer(s, c.node(s.Name)))
	}
	for _, n := range c.Nodes {
		all = append(all, c.forToken(n), c.forIdleLabel(n), c.forLoan(n))
		if roster.Find(c.Servers, n.Name) == nil {
			all = append(all, c.forWorker(n))
		}
	}
	for _, m := range c.Members {
		if c.serverOf(m) == nil {
			all = append(all, c.forStray(m))
		}
	}
	if c.knowsMembers() {
		all = append(all, c.forEvents()...)
	}
	return all
}

func (c Cluster) forServer(s roster.Server, n Node) verdict {
	if !c.knowsMembers() {
		if s.Phase != roster.Serving || n.Remove || !slices.Equal(s.Roles, c.wanted(n)) {
			return waitFor(s.Name, "etcd to list its members")
		}
		return verdict{}
	}
	if v, needed := c.catchUp(s, n); needed {
		return v
	}
	if n.Remove || s.Phase == roster.Leaving || c.loses(s, n) {
		return c.leave(s, n)
	}
	if s.Shedding || c.memberOf(s) != nil && !c.needsMember(s.Roles) {
		return c.shed(s, n)
	}
	if s.Phase == roster.Joining {
		return c.join(s, n)
	}
	if n.Address.IsValid() && n.Address != s.Address && slices.Contains(n.Addresses, s.Address) {
		return refuse(&Refusal{
			Node:   s.Name,
			Reason: fmt.Sprintf("%s stays at %s, although its record says %s\n  its Node does not show that address; mend the record from the node itself", s.Name, s.Address, n.Address),
			Remedy: "bootstrap node readdress --address " + s.Address.String(),
		})
	}
	if n.Exists && s.Zone != n.Zone {
		// Nothing waits for this.
		s.Zone = n.Zone
		return verdict{step: c.write(s, "recording the zone of "+s.Name).step}
	}
	return verdict{}
}

// write returns the step that replaces or appends one entry.
func (c Cluster) write(s roster.Server, why string) verdict {
	servers := slices.Clone(c.Servers)
	if listed := roster.Find(servers, s.Name); listed != nil {
		*listed = s
	} else {
		servers = append(servers, s)
	}
	return take(Step{Action: WriteRoster, Node: s.Name, Servers: servers, Why: why})
}

func (c Cluster) without(name string) []roster.Server {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s roster.Server) bool { return s.Name == name })
}
