package membership

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/roster"
)

// noteSlip marks the voters whose labels are gone, if they are most of them. The mark outlasts the majority:
// while the labels are put back one by one, the last must not pass for a request.
func (c Cluster) noteSlip() (verdict, bool) {
	servers := slices.Clone(c.Servers)
	voters, bare, marked := 0, 0, false
	for i, s := range servers {
		n, m := c.node(s.Name), c.memberOf(s)
		votes := m != nil && !m.Learner || c.ExternalEtcd && isMaster(s.Roles)
		if !votes || s.Phase == roster.Leaving {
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
	if refusal == nil {
		refusal = c.canGiveUp(s, wanted, map[bool]string{true: "remove", false: "demote"}[n.Remove])
	}
	if refusal != nil {
		return c.keep(s, n, refusal)
	}
	other := slices.IndexFunc(c.Servers, func(o roster.Server) bool { return o.Phase == roster.Leaving })
	switch {
	case !n.Remove && n.RolesFor < SettleTime:
		return waitFor(s.Name, "its labels to settle")
	case s.Phase != roster.Leaving && other >= 0:
		return waitFor(s.Name, "its turn to leave, after %s", c.Servers[other].Name)
	case s.Phase != roster.Leaving:
		s.Phase = roster.Leaving
		return c.write(s, "taking "+s.Name+" off the proxies' lists")
	case n.PhaseFor < LeaveTime:
		return waitFor(s.Name, "the proxies to stop using it")
	case m != nil && !c.needsMember(wanted) && m.Leader && m.Healthy:
		heir := c.heir(*m)
		return take(Step{Action: MoveLeader, Node: s.Name, Member: heir.ID, Why: fmt.Sprintf("moving etcd's leadership from %s to %s", s.Name, c.nameOf(heir))})
	case m != nil && !c.needsMember(wanted):
		return take(Step{Action: RemoveMember, Node: s.Name, Member: m.ID, Why: "removing the etcd member of " + s.Name})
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

// keep goes on serving with a server that may not leave.
func (c Cluster) keep(s roster.Server, n Node, refusal *Refusal) verdict {
	v := refuse(refusal)
	if s.Phase == roster.Leaving {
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
	s.Phase = resumed(s)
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
		if heir = m; c.needsMember(c.wanted(c.node(c.nameOf(m)))) {
			break
		}
	}
	return heir
}
