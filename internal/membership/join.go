package membership

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/roster"
)

// forToken turns the role of a node's token into its label, once.
func (c Cluster) forToken(n Node) verdict {
	switch {
	case n.Pending == "" || n.Remove:
		return verdict{}
	case !n.Exists:
		return waitFor(n.Name, "its kubelet to register")
	case !slices.Contains(n.Roles, n.Pending):
		return take(Step{Action: Label, Node: n.Name, Role: n.Pending, Why: fmt.Sprintf("giving %s its token's role, %s", n.Name, n.Pending)})
	}
	return take(Step{Action: ClearPending, Node: n.Name, Why: "recording that " + n.Name + " has its token's role"})
}

func (c Cluster) forIdleLabel(n Node) verdict {
	if n.Remove || !slices.Contains(n.Roles, roster.Etcd) || slices.Contains(c.wanted(n), roster.Etcd) {
		return verdict{}
	}
	return refuse(&Refusal{
		Node:   n.Name,
		Reason: fmt.Sprintf("cannot give %s an etcd member: the cluster uses an external etcd", n.Name),
		Remedy: fmt.Sprintf("kubectl label node %s %s-", n.Name, roster.Etcd.Label()),
	})
}

// forWorker judges a machine that has no entry.
func (c Cluster) forWorker(n Node) verdict {
	switch {
	case !n.Remove && len(c.wanted(n)) == 0:
		return verdict{}
	case !c.knowsMembers():
		return waitFor(n.Name, "etcd to list its members")
	case n.Remove && len(c.Servers) == 0:
		return waitFor(n.Name, "the list of servers")
	case n.Remove && c.memberOf(roster.Server{Name: n.Name, Address: n.Address, Roles: []roster.Role{roster.Etcd}}) != nil:
		// Once the record is gone, nothing says whose member that is.
		return waitFor(n.Name, "its etcd member to be removed")
	case n.Remove && n.Exists:
		return take(Step{Action: DeleteNode, Node: n.Name, Why: "deleting the Node " + n.Name})
	case n.Remove:
		return take(Step{Action: DeleteRecord, Node: n.Name, Why: "freeing the name " + n.Name})
	}
	if refusal := c.canJoin(n); refusal != nil {
		return refuse(refusal)
	}
	return c.write(c.entryFor(n), "giving "+n.Name+" the cluster's keys")
}

func (c Cluster) entryFor(n Node) roster.Server {
	return roster.Server{Name: n.Name, Address: n.Address, Roles: c.wanted(n), Key: n.Key, NodeUID: n.UID, Phase: roster.Joining}
}

func (c Cluster) canJoin(n Node) *Refusal {
	refusal := func(fact, evidence, remedy string) *Refusal {
		return &Refusal{Node: n.Name, Reason: fmt.Sprintf("cannot promote %s: %s\n  %s", n.Name, fact, evidence), Remedy: remedy}
	}
	if len(n.Key) == 0 || !n.Address.IsValid() {
		return refusal("it has no pinned key to seal the cluster's keys to",
			"its record is missing or damaged; remove the node, and join it again with bootstrap join", removeCommand(n.Name))
	}
	for _, s := range c.Servers {
		if s.Address == n.Address {
			return refusal("the server "+s.Name+" has the same address",
				fmt.Sprintf("both are at %s; if %s is gone for good, remove it", n.Address, s.Name), removeCommand(s.Name))
		}
		if n.Hostname != "" && strings.EqualFold(n.Hostname, c.node(s.Name).Hostname) {
			return refusal("the server "+s.Name+" has the same host name",
				fmt.Sprintf("both are called %q, and leader Leases are freed by host name; remove %s, rename its host and join it again", n.Hostname, n.Name),
				removeCommand(n.Name))
		}
	}
	return nil
}

// join takes a server whose labels ask for all of its roles from Joining to Serving.
func (c Cluster) join(s roster.Server, n Node) verdict {
	m := c.memberOf(s)
	var v verdict
	switch {
	case NeedsKeys(s):
		return c.write(s, "giving "+s.Name+" the cluster's keys")
	case c.lacksTaint(s, n):
		return taint(s)
	case m == nil && c.needsMember(s.Roles):
		v = c.addLearner(s, n)
	case m != nil && m.Learner:
		v = c.promote(s, n, *m)
	case runsAPI(s.Roles) && (!n.ServesAPI || m == nil && n.PhaseFor < unsealTime):
		v = waitFor(s.Name, "its API server to be ready")
	case !n.Progress.Boots:
		v = waitFor(s.Name, "its checkpoints to be proven")
	default:
		s.Phase, s.Sealed = roster.Serving, nil
		return c.write(s, "listing "+s.Name+" as serving")
	}
	if problem := n.Progress.Problem; problem != "" && v.step.Action == Wait && v.Remedy == "" {
		problem, v.Remedy, _ = strings.Cut(problem, "; run: ")
		v.Reason += "\n  it reports: " + problem
	}
	return v
}

// lacksTaint is asked only while a master comes or goes, so a taint that was removed by hand stays so.
func (c Cluster) lacksTaint(s roster.Server, n Node) bool {
	return c.TaintedMasters && isMaster(s.Roles) && n.Exists && !n.Tainted
}

func taint(s roster.Server) verdict {
	return take(Step{Action: Taint, Node: s.Name, Why: "tainting " + s.Name})
}

// queue returns the servers that wait for a member: those that show signs of life first, and otherwise in the roster's order.
func (c Cluster) queue() []string {
	var alive, others []string
	for _, s := range c.Servers {
		switch n := c.node(s.Name); {
		case s.Phase != roster.Joining || !c.needsMember(s.Roles) || c.loses(s, n) || c.memberOf(s) != nil || n.isDead():
		case n.Ready || n.ServesAPI:
			alive = append(alive, s.Name)
		default:
			others = append(others, s.Name)
		}
	}
	return append(alive, others...)
}

func (n Node) isDead() bool { return n.Down && !n.ServesAPI }

func (c Cluster) addLearner(s roster.Server, n Node) verdict {
	if n.isDead() {
		return waitFor(s.Name, "its machine to come back")
	}
	if learner := c.member(func(m Member) bool { return m.Learner }); learner != nil {
		return waitFor(s.Name, "its turn, after the etcd learner %s", c.nameOf(*learner))
	}
	if now := c.tally(); !now.mayGrow() {
		return refuse(c.shortOfVoters(s.Name, fmt.Sprintf("cannot give %s an etcd member: etcd has %s", s.Name, now)))
	}
	if first := c.queue()[0]; first != s.Name {
		return waitFor(s.Name, "its turn, after %s", first)
	}
	return take(Step{Action: AddLearner, Node: s.Name, Address: s.Address, Why: "adding " + s.Name + " to etcd as a learner"})
}

func (c Cluster) promote(s roster.Server, n Node, m Member) verdict {
	if v, stuck := c.evict(s, n, m); stuck {
		return v
	}
	switch now := c.tally(); {
	case !m.Healthy && m.SilentFor >= time.Second:
		return waitFor(s.Name, "its etcd learner to answer\n  it has been silent for %s", m.SilentFor.Truncate(time.Second))
	case !m.Healthy:
		return waitFor(s.Name, "its etcd learner to answer")
	case n.Progress.Member != m.ID:
		return waitFor(s.Name, "its etcd learner to have a proven checkpoint")
	case !now.quorate():
		return refuse(c.shortOfVoters(s.Name, fmt.Sprintf("cannot give %s a vote: etcd has %s", s.Name, now)))
	}
	return take(Step{Action: Promote, Node: s.Name, Member: m.ID, Why: "giving " + s.Name + " its vote, once it has caught up"})
}

// evict frees the one learner's place. The entry then goes to the back of the queue.
func (c Cluster) evict(s roster.Server, n Node, m Member) (verdict, bool) {
	// A learner is also silent while it copies the database.
	silent := !m.Healthy && m.SilentFor >= SilenceLimit && (n.isDead() || !n.Exists)
	blocks := m.ListedFor >= learnLimit && (!m.Healthy || n.Progress.Member != m.ID || c.loses(s, n)) && len(c.queue()) > 0
	why := "removing the etcd learner of " + s.Name + ", which makes no progress"
	return take(Step{Action: RemoveMember, Node: s.Name, Member: m.ID, Why: why}), m.Learner && (silent || blocks)
}
