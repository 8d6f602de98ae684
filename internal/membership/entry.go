package membership

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
)

// restore lists every voter that the roster lacks. A lost roster gets the labelled nodes too, in the same write,
// so that no proxy sees a part of the list.
func (c Cluster) restore() (verdict, bool) {
	listed := len(c.Servers)
	c.Servers = slices.Clone(c.Servers)
	for _, m := range c.Members {
		n, known := c.machineOf(m)
		if m.Learner || !known || c.serverOf(m) != nil || roster.Find(c.Servers, n.Name) != nil {
			continue
		}
		s := roster.Server{Name: n.Name, Address: m.Address, Key: n.Key, Roles: n.Roles, NodeUID: n.UID, Member: &roster.Member{ID: m.ID, Voter: true}}
		if !roster.Runs(s.Roles, component.Etcd) {
			// Nothing says what it ran, and too large a role stops nothing.
			if s.Roles, s.Slipped = union(s.Roles, []roster.Role{roster.ControlPlane}), true; c.DedicatedEtcd {
				s.Roles = union(s.Roles, []roster.Role{roster.Etcd})
			}
		}
		if events := c.eventsMemberOf(s); events != nil {
			s.Events = new(c.eventsEntryOf(s, *events))
		}
		c.Servers = append(c.Servers, s)
	}
	for _, n := range c.Nodes {
		switch {
		case listed > 0 || len(n.Roles) == 0 || roster.Find(c.Servers, n.Name) != nil || c.canJoin(n) != nil:
		case n.Remove && runsAPI(n.Roles):
			// It gets no keys, but may be the last that serves.
			c.Servers = append(c.Servers, roster.Server{Name: n.Name, Address: n.Address, Roles: n.Roles, Key: n.Key, NodeUID: n.UID})
		case len(c.wanted(n)) > 0:
			c.Servers = append(c.Servers, c.entryFor(n))
		}
	}
	return take(Step{Action: WriteRoster, Servers: c.Servers, Why: "restoring the list of servers"}), len(c.Servers) > listed
}

// catchUp brings an entry in line with etcd, the node's record and the labels that it has gained.
func (c Cluster) catchUp(s roster.Server, n Node) (verdict, bool) {
	m, wanted := c.memberOf(s), c.wanted(n)
	// A record is one edit away from being wrong, and wrong peer URLs can cost the quorum.
	located := slices.Contains(n.Addresses, n.Address) && !n.Remove
	switch {
	case m != nil && (s.Member == nil || *s.Member != c.entryOf(*m)):
		entry := c.entryOf(*m)
		s.Member = &entry
		if m.Learner && s.Phase == roster.Serving {
			s.Phase = roster.Joining
		}
		return c.write(s, "recording the etcd member of "+s.Name), true
	case m == nil && s.Shedding:
		s.Member, s.Shedding = nil, false
		return c.write(s, "recording that "+s.Name+" has no etcd member"), true
	case m == nil && !n.Remove && s.Phase != roster.Leaving && (s.Member != nil || s.Phase == roster.Serving && c.needsMember(s.Roles)):
		// The roster's order is the learners' queue.
		s.Member, s.Phase = nil, roster.Joining
		return take(Step{Action: WriteRoster, Node: s.Name, Servers: append(c.without(s.Name), s), Why: "queueing " + s.Name + " for a new etcd member"}), true
	case located && m != nil && m.Address != n.Address:
		why := fmt.Sprintf("moving the etcd member of %s to %s", s.Name, n.Address)
		return take(Step{Action: Readdress, Node: s.Name, Member: m.ID, Address: n.Address, Why: why}), true
	case located && s.Address != n.Address:
		s.Address = n.Address
		return c.write(s, fmt.Sprintf("listing %s at %s", s.Name, n.Address)), true
	case len(s.Key) == 0 && len(n.Key) > 0:
		s.Key = n.Key
		return c.write(s, "recording the key of "+s.Name), true
	case !covers(s.Roles, wanted):
		if s.Roles = union(s.Roles, wanted); s.Phase == roster.Serving {
			s.Phase = roster.Joining
		}
		return c.write(s, "giving "+s.Name+" its new role"), true
	case !c.loses(s, n) && (!slices.Equal(s.Roles, wanted) || s.Slipped || n.UID != "" && s.NodeUID != n.UID):
		s.Roles, s.Slipped, s.NodeUID = wanted, false, n.UID
		return c.write(s, "recording the labels of "+s.Name), true
	}
	return verdict{}, false
}

// entryOf describes a member for its node. etcd starts a learner only with exactly the current peers.
func (c Cluster) entryOf(m Member) roster.Member {
	if !m.Learner {
		return roster.Member{ID: m.ID, Voter: true}
	}
	return roster.Member{ID: m.ID, InitialCluster: initialCluster(c.Members, c.nameOf, layout.EtcdPeerPort)}
}

func initialCluster(members []Member, nameOf func(Member) string, port uint16) string {
	var peers []string
	for _, peer := range members {
		peers = append(peers, fmt.Sprintf("%s=https://%s", nameOf(peer), netip.AddrPortFrom(peer.Address, port)))
	}
	slices.Sort(peers)
	return strings.Join(peers, ",")
}

// forStray judges a member that no entry accounts for.
func (c Cluster) forStray(m Member) verdict {
	n, known := c.machineOf(m)
	switch {
	case c.ExternalEtcd && !known:
		return verdict{}
	case m.Learner && known && c.needsMember(c.wanted(n)) && roster.Find(c.Servers, n.Name) == nil && c.canJoin(n) == nil:
		// The node is about to be listed, and adopts it.
		return verdict{}
	case m.Learner && (known || !m.Healthy && m.SilentFor >= SilenceLimit):
		return take(Step{Action: RemoveMember, Node: n.Name, Member: m.ID, Why: fmt.Sprintf("removing the etcd learner at %s, which no server uses", m.Address)})
	}
	return refuse(&Refusal{
		Node:   c.nameOf(m),
		Reason: fmt.Sprintf("etcd has a member that belongs to no server\n  it is %s, at %s; unless the cluster is on its way to an external etcd, remove it", c.nameOf(m), m.Address),
		Remedy: fmt.Sprintf("etcdctl member remove %x", m.ID),
	})
}
