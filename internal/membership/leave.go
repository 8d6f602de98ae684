package membership

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/roster"
)

// noteSlip marks the voters whose labels are gone, if they are most of them. The mark outlasts the majority:
// while the labels are put back one by one, the last must not pass for a request.
func (c Cluster) noteSlip() (verdict, bool) {
	if v, needed := c.noteSlipAmong(func(s roster.Server) bool { m := c.memberOf(s); return m != nil && !m.Learner }); needed {
		return v, true
	}
	// Masters that have no member are held to the same rule among themselves.
	return c.noteSlipAmong(func(s roster.Server) bool { return isMaster(s.Roles) && (c.ExternalEtcd || c.DedicatedEtcd) })
}

func (c Cluster) noteSlipAmong(votes func(roster.Server) bool) (verdict, bool) {
	servers := slices.Clone(c.Servers)
	voters, bare, marked := 0, 0, false
	for i, s := range servers {
		n := c.node(s.Name)
		if !votes(s) || s.Phase == roster.Leaving {
			continue
		}
		voters++
		if n.Exists && !n.Remove && c.loses(s, n) && (s.Slipped || c.unasked(s, n) == nil) {
			bare++
			servers[i].Slipped, marked = true, marked || !s.Slipped
		}
	}
	step := Step{Action: WriteRoster, Servers: servers, Why: "noting that most voters have lost their label at once, which is no request"}
	return take(step), marked && bare > 1 && 2*bare > voters
}

// unasked says why a missing label is no request, or is nil if it is one.
func (c Cluster) unasked(s roster.Server, n Node) *Refusal {
	refusal := func(evidence, remedy string) *Refusal {
		return &Refusal{Node: s.Name, Reason: fmt.Sprintf("%s keeps its role, although its label is gone\n  %s", s.Name, evidence), Remedy: remedy}
	}
	switch {
	case n.Remove:
		return nil
	case !n.Exists:
		return refusal("its Node was deleted, which is no request; restart its kubelet and label it again, or let it go with "+removeCommand(s.Name), labelCommand(s))
	case n.UID != "" && s.NodeUID != "" && n.UID != s.NodeUID:
		return refusal("its Node was deleted, and has registered again without labels", labelCommand(s))
	case s.Slipped:
		return refusal("labels that vanish from most voters at once, or with the list of servers, are no request; put it back, and demote one node at a time", labelCommand(s))
	}
	return nil
}

// leave takes from a server what its labels no longer ask for, or keeps it serving.
func (c Cluster) leave(s roster.Server, n Node) verdict {
	if !c.loses(s, n) {
		return c.stay(s, n)
	}
	wanted, m := c.wanted(n), c.memberOf(s)
	refusal := c.unasked(s, n)
	// A master that gives up only the etcd role stays on the API's lists, and sheds its member afterwards.
	onlyEtcd := len(wanted) > 0 && covers(wanted, s.Roles) && s.Phase != roster.Leaving
	if refusal == nil && onlyEtcd && m != nil {
		refusal = c.canShed(s, *m)
	} else if refusal == nil && !onlyEtcd {
		refusal = c.canGiveUp(s, wanted, map[bool]string{true: "remove", false: "demote"}[n.Remove])
	}
	if refusal != nil {
		return c.keep(s, n, refusal)
	}
	other := c.otherLeaver(s)
	switch {
	case !n.Remove && n.RolesFor < SettleTime:
		return waitFor(s.Name, "its labels to settle")
	case onlyEtcd:
		s.Roles = wanted
		return c.write(s, "taking the etcd role from "+s.Name)
	case s.Phase != roster.Leaving && other != "":
		return waitFor(s.Name, "its turn to leave, after %s", other)
	case s.Phase != roster.Leaving:
		s.Phase, s.Shedding = roster.Leaving, false
		return c.write(s, "taking "+s.Name+" off the proxies' lists")
	case n.PhaseFor < LeaveTime:
		return waitFor(s.Name, "the proxies to stop using it")
	case m != nil && !c.needsMember(wanted):
		return c.removeMember(s, *m)
	case m == nil && s.Events != nil:
		return waitFor(s.Name, "its member for Events to be removed")
	case n.Tainted && isMaster(s.Roles) && !n.Remove:
		return take(Step{Action: Untaint, Node: s.Name, Why: "untainting " + s.Name})
	case len(wanted) == 0:
		return take(Step{Action: WriteRoster, Node: s.Name, Servers: c.without(s.Name), Why: "releasing " + s.Name})
	}
	if s.Roles, s.Phase = wanted, resumed(s); m == nil {
		s.Member = nil
	}
	return c.write(s, "giving "+s.Name+" its smaller role")
}

// otherLeaver names a server whose member may be removed at any moment, or returns "".
func (c Cluster) otherLeaver(s roster.Server) string {
	for _, other := range c.without(s.Name) {
		if isGoing(other) {
			return other.Name
		}
	}
	return ""
}

func isGoing(s roster.Server) bool { return s.Phase == roster.Leaving || s.Shedding }

func (c Cluster) removeMember(s roster.Server, m Member) verdict {
	if m.Leader && m.Healthy {
		heir := c.heir(m)
		return take(Step{Action: MoveLeader, Node: s.Name, Member: heir.ID, Why: fmt.Sprintf("moving etcd's leadership from %s to %s", s.Name, c.nameOf(heir))})
	}
	return take(Step{Action: RemoveMember, Node: s.Name, Member: m.ID, Why: "removing the etcd member of " + s.Name})
}

// keep goes on serving with a server that may not leave.
func (c Cluster) keep(s roster.Server, n Node, refusal *Refusal) verdict {
	v := refuse(refusal)
	if isGoing(s) {
		v.step = c.stay(s, n).step
	} else if m := c.memberOf(s); m != nil {
		if eviction, stuck := c.evict(s, n, *m); stuck {
			v.step = eviction.step
		}
	}
	return v
}

// stay undoes Leaving. If the member has gone meanwhile, the entry is then queued for another.
func (c Cluster) stay(s roster.Server, n Node) verdict {
	if c.lacksTaint(s, n) {
		return taint(s)
	}
	s.Phase, s.Shedding = resumed(s), false
	return c.write(s, "putting "+s.Name+" back on the proxies' lists")
}

// resumed returns the phase that a Leaving server came from.
func resumed(s roster.Server) roster.Phase {
	if len(s.Sealed) > 0 || s.Member != nil && !s.Member.Voter {
		return roster.Joining
	}
	return roster.Serving
}

// heir returns another healthy voter, if possible one that is staying. canGiveUp has found that there is one.
func (c Cluster) heir(leader Member) (heir Member) {
	for _, m := range c.Members {
		if m.ID == leader.ID || m.Learner || !m.Healthy {
			continue
		}
		if heir = m; c.stays(m) {
			break
		}
	}
	return heir
}
