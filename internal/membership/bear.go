package membership

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
)

// CanLeave returns why the cluster could not bear a node giving up all its roles, or nil.
func CanLeave(c Cluster, name string) *Refusal {
	s := c.serverOrMember(name)
	if s == nil {
		return nil
	}
	return c.canGiveUp(*s, nil, "do without")
}

// CanStop returns why the cluster would not go on serving while a machine is off, or nil.
func CanStop(c Cluster, name string) *Refusal {
	s := c.serverOrMember(name)
	if s == nil {
		return nil
	}
	cannot := "cannot stop " + name
	if refusal := c.unknown(*s, cannot); refusal != nil {
		return refusal
	}
	if m := c.memberOf(*s); m != nil && !m.Learner {
		// A voter that is leaving may be removed at any moment.
		staying := c
		staying.Members = slices.DeleteFunc(slices.Clone(c.Members), func(other Member) bool {
			owner := c.serverOf(other)
			return other.ID != m.ID && owner != nil && isGoing(*owner)
		})
		for _, after := range []tally{c.tally().stopping(*m), staying.tally().stopping(*m)} {
			if !after.quorate() {
				return c.shortOfVoters(name, fmt.Sprintf("%s: etcd would have %s", cannot, after))
			}
		}
	}
	return c.standIn(*s, cannot, false)
}

// serverOrMember returns a node's entry as it is, or as it would be restored. It is nil for a worker.
func (c Cluster) serverOrMember(name string) *roster.Server {
	if s := roster.Find(c.Servers, name); s != nil {
		return s
	}
	n := c.node(name)
	s := roster.Server{Name: name, Address: n.Address, Roles: n.Roles}
	if c.memberOf(s) == nil && (len(c.Servers) > 0 || len(n.Roles) == 0) {
		return nil
	}
	return &s
}

func (c Cluster) canGiveUp(s roster.Server, kept []roster.Role, verb string) *Refusal {
	cannot := fmt.Sprintf("cannot %s %s", verb, s.Name)
	if refusal := c.unknown(s, cannot); refusal != nil {
		return refusal
	}
	var refusal *Refusal
	if m := c.memberOf(s); m != nil && !m.Learner && !c.needsMember(kept) {
		refusal = c.canSpare(s, *m, cannot)
	}
	if refusal == nil {
		refusal = c.standIn(s, cannot, true)
	}
	if n := c.node(s.Name); refusal != nil && strings.HasPrefix(refusal.Remedy, promoteCommand) && n.Exists && !n.Remove && c.loses(s, n) {
		// Without its label the last master runs no controller, so no other could be promoted.
		refusal.Remedy = labelCommand(s)
	}
	return refusal
}

// canSpare judges etcd as it would be without a voter.
func (c Cluster) canSpare(s roster.Server, m Member, cannot string) *Refusal {
	now := c.tally()
	switch after := now.without(m); {
	case after.voters == 0:
		return c.shortOfVoters(s.Name, cannot+": it has etcd's only voter")
	case !after.quorate():
		return c.shortOfVoters(s.Name, fmt.Sprintf("%s: etcd would have %s", cannot, after))
	case !now.quorate():
		return c.shortOfVoters(s.Name, fmt.Sprintf("%s: etcd has %s, too few to agree to it", cannot, now))
	case c.DedicatedEtcd && !c.isFoundWithout(m):
		return &Refusal{Node: s.Name, Reason: cannot + " yet: no API server that serves has another healthy voter on its list"}
	}
	return nil
}

// isFoundWithout reports whether an API server would still reach etcd, as it must for any list ever to be renewed.
// Where etcd is stacked, some voter has one beside it.
func (c Cluster) isFoundWithout(gone Member) bool {
	return slices.ContainsFunc(c.Nodes, func(n Node) bool {
		listed := strings.Split(n.Progress.Voters, ",")
		return n.ServesAPI && runsAPI(c.wanted(n)) && slices.ContainsFunc(c.Members, func(m Member) bool {
			return m.ID != gone.ID && m.Healthy && !m.Learner && slices.Contains(listed, netip.AddrPortFrom(m.Address, layout.EtcdClientPort).String())
		})
	})
}

func (c Cluster) unknown(s roster.Server, cannot string) *Refusal {
	if c.knowsMembers() || !c.needsMember(s.Roles) && s.Member == nil {
		return nil
	}
	return &Refusal{Node: s.Name, Reason: cannot + ": etcd has not listed its members, so its quorum cannot be judged", Remedy: statusCommand}
}

const (
	promoteCommand     = "bootstrap node promote NODE"
	promoteEtcdCommand = promoteCommand + " --role etcd"
	statusCommand      = "bootstrap status"
)

// standIn looks for another server that does what s does. For good, that must be a master with its label:
// only there do the controller, the controller manager and the scheduler go on running.
func (c Cluster) standIn(s roster.Server, cannot string, forGood bool) *Refusal {
	if !runsAPI(s.Roles) {
		return nil
	}
	kind, does := "API server", runsAPI
	if isMaster(s.Roles) {
		kind, does = "master", isMaster
	}
	refusal := &Refusal{Node: s.Name, Reason: fmt.Sprintf("%s: no other %s is serving", cannot, kind), Remedy: promoteCommand}
	relabel := ""
	for _, other := range c.without(s.Name) {
		switch n := c.node(other.Name); {
		case !does(other.Roles):
		case other.Phase == roster.Leaving || n.Remove:
			refusal.Reason += "\n  " + other.Name + " is leaving"
		case forGood && !does(n.Roles):
			refusal.Reason += "\n  " + other.Name + " has lost its label"
			relabel = labelCommand(other)
		case other.Phase == roster.Joining:
			refusal.Reason += "\n  " + other.Name + " is still joining"
			refusal.Remedy = statusCommand
		case !n.ServesAPI:
			refusal.Reason += "\n  the API server of " + other.Name + " is not ready"
			refusal.Remedy = statusCommand
		default:
			return nil
		}
	}
	refusal.Remedy = cmp.Or(relabel, refusal.Remedy)
	return refusal
}

// tally counts etcd's voters.
type tally struct{ voters, healthy int }

func (c Cluster) tally() tally { return tallyOf(c.Members) }

func tallyOf(members []Member) (t tally) {
	for _, m := range members {
		if !m.Learner {
			t.voters++
			if m.Healthy {
				t.healthy++
			}
		}
	}
	return t
}

func (t tally) quorate() bool { return t.healthy > t.voters/2 }

func (t tally) stopping(voter Member) tally {
	if voter.Healthy {
		t.healthy--
	}
	return t
}

func (t tally) without(voter Member) tally { return tally{t.voters - 1, t.stopping(voter).healthy} }

// mayGrow is etcd's own rule, which counts the new member as down.
func (t tally) mayGrow() bool { return t.voters <= 1 || tally{t.voters + 1, t.healthy}.quorate() }

func (t tally) String() string {
	if t.healthy == 1 {
		return fmt.Sprintf("1 healthy voter of %d", t.voters)
	}
	return fmt.Sprintf("%d healthy voters of %d", t.healthy, t.voters)
}

// shortOfVoters adds the other voters that are silent to a fact. If none is, the cluster is too small.
func (c Cluster) shortOfVoters(name, fact string) *Refusal {
	refusal, first := &Refusal{Node: name, Reason: fact, Remedy: promoteCommand}, ""
	for _, m := range c.Members {
		silent := c.nameOf(m)
		if m.Learner || m.Healthy || silent == name {
			continue
		}
		if m.SilentFor >= time.Second {
			refusal.Reason += fmt.Sprintf("\n  %s has not answered for %s", silent, m.SilentFor.Truncate(time.Second))
		} else {
			refusal.Reason += fmt.Sprintf("\n  %s does not answer", silent)
		}
		if first == "" {
			first = silent
		}
	}
	if first == "" && c.DedicatedEtcd {
		refusal.Reason, refusal.Remedy = fact+"\n  it takes another node with the etcd role first", promoteEtcdCommand
		return refusal
	}
	if first == "" {
		refusal.Reason += "\n  it takes another master first"
		return refusal
	}
	refusal.Reason += fmt.Sprintf("\n  bring %s back, or remove it first", first)
	refusal.Remedy = removeCommand(first)
	return refusal
}
