package membership

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/roster"
)

// shed takes from a server the member that the cluster's shape no longer asks of it. The server's other work goes on.
func (c Cluster) shed(s roster.Server, n Node) verdict {
	if c.needsMember(s.Roles) {
		return c.stay(s, n)
	}
	m := *c.memberOf(s) // catchUp has cleared the mark of an entry that has none
	if refusal := c.canShed(s, m); refusal != nil {
		return c.keep(s, n, refusal)
	}
	switch other, newcomer := c.otherLeaver(s), c.newcomer(); {
	case s.Shedding && n.PhaseFor < LeaveTime:
		return waitFor(s.Name, "the proxies to stop using its etcd member")
	case s.Shedding || m.Learner:
		return c.removeMember(s, m)
	case other != "":
		return waitFor(s.Name, "its turn to give up its etcd member, after %s", other)
	case newcomer != "" && c.node(newcomer).isDead():
		return refuse(&Refusal{
			Node: s.Name, Remedy: removeCommand(newcomer),
			Reason: fmt.Sprintf("%s keeps its etcd member, since %s is down and has no vote yet\n  bring it back, or remove it", s.Name, newcomer),
		})
	case newcomer != "":
		return waitFor(s.Name, "%s to get its vote, before it gives up its own", newcomer)
	}
	s.Shedding = true
	return c.write(s, "taking the etcd member of "+s.Name+" off the proxies' lists")
}

// newcomer names a server that is on its way to a vote, or returns "".
func (c Cluster) newcomer() string {
	for _, s := range c.Servers {
		n, m := c.node(s.Name), c.memberOf(s)
		if c.needsMember(c.wanted(n)) && (m == nil || m.Learner) {
			return s.Name
		}
	}
	return ""
}

// canShed returns why a member must stay although the shape has no place for it. The shape is one edit away from being wrong.
func (c Cluster) canShed(s roster.Server, m Member) *Refusal {
	if m.Learner {
		return nil
	}
	cannot := "cannot take the etcd member from " + s.Name
	switch heirs := slices.ContainsFunc(c.Members, func(other Member) bool { return other.Healthy && !other.Learner && c.stays(other) }); {
	case !heirs && c.ExternalEtcd:
		return &Refusal{Node: s.Name, Reason: cannot + ": no member of the external etcd is a healthy voter of this one", Remedy: statusCommand}
	case !heirs:
		return &Refusal{Node: s.Name, Reason: cannot + ": no node with the etcd role has a healthy voter", Remedy: promoteEtcdCommand}
	}
	for _, other := range c.Members {
		if !other.Healthy && !other.Learner && c.stays(other) {
			return &Refusal{Node: s.Name, Reason: fmt.Sprintf("%s: %s, which is to keep its own, is not healthy", cannot, c.nameOf(other)), Remedy: statusCommand}
		}
	}
	for _, other := range c.Servers {
		if c.ExternalEtcd && runsAPI(other.Roles) && !c.node(other.Name).Progress.External {
			return &Refusal{Node: s.Name, Reason: fmt.Sprintf("%s: the API server of %s has yet to prove itself on the external etcd", cannot, other.Name)}
		}
	}
	return c.canSpare(s, m, cannot)
}

// stays reports whether the shape has a place for the member.
func (c Cluster) stays(m Member) bool {
	if s := c.serverOf(m); s != nil {
		return c.needsMember(c.wanted(c.node(s.Name)))
	}
	return c.ExternalEtcd
}

// forLoan ends the etcd role of the master that founded the cluster, once the nodes that are meant to have it serve.
func (c Cluster) forLoan(n Node) verdict {
	serving := 0
	for _, s := range c.Servers {
		m, other := c.memberOf(s), c.node(s.Name)
		if m != nil && m.Healthy && !m.Learner && s.Phase == roster.Serving && !other.Lends && slices.Contains(c.wanted(other), roster.Etcd) {
			serving++
		}
	}
	if !n.Lends || n.Remove || !isMaster(n.Roles) || c.DedicatedEtcd && serving < max(1, c.EtcdNodes) {
		return verdict{}
	}
	return take(Step{Action: Unlabel, Node: n.Name, Role: roster.Etcd, Why: "ending the etcd role that " + n.Name + " had for the cluster's start"})
}
