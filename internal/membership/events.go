package membership

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
)

// EventsPatience is how long the etcd for Events may stand in the way before it is founded afresh, without its Events.
const EventsPatience = 30 * time.Second

// forEvents gives each voter of the main etcd a member of the one for Events, and takes it away afterwards.
func (c Cluster) forEvents() []verdict {
	switch {
	case !c.Events && slices.ContainsFunc(c.Servers, func(s roster.Server) bool { return s.Events != nil }):
		return []verdict{take(Step{Action: WriteRoster, Servers: c.withoutEvents(), Why: "ending the etcd for Events"})}
	case !c.Events:
		return nil
	case len(c.EventsMembers) == 0:
		return c.forSilentEvents()
	}
	var all []verdict
	for _, s := range c.Servers {
		all = append(all, c.forEventsOf(s, c.node(s.Name)))
	}
	for _, m := range c.EventsMembers {
		if c.eventsServerOf(m) == nil {
			all = append(all, take(Step{Action: RemoveMember, Events: true, Member: m.ID, Why: fmt.Sprintf("removing the member for Events at %s, which no server uses", m.Address)}))
		}
	}
	return all
}

func (c Cluster) withoutEvents() []roster.Server {
	servers := slices.Clone(c.Servers)
	for i := range servers {
		servers[i].Events = nil
	}
	return servers
}

// holdsEvents reports whether the server should have a member for Events.
func (c Cluster) holdsEvents(s roster.Server) bool {
	m := c.memberOf(s)
	return m != nil && !m.Learner
}

func (c Cluster) eventsMemberOf(s roster.Server) *Member {
	for i, m := range c.EventsMembers {
		if s.Events != nil && s.Events.ID == m.ID {
			return &c.EventsMembers[i]
		}
	}
	for i, m := range c.EventsMembers {
		taken := slices.ContainsFunc(c.Servers, func(other roster.Server) bool { return other.Events != nil && other.Events.ID == m.ID })
		if !taken && (m.Address == s.Address || m.Name == s.Name) {
			return &c.EventsMembers[i]
		}
	}
	return nil
}

func (c Cluster) eventsServerOf(m Member) *roster.Server {
	for i, s := range c.Servers {
		if own := c.eventsMemberOf(s); own != nil && own.ID == m.ID {
			return &c.Servers[i]
		}
	}
	return nil
}

// eventsEntryOf describes a member for its node. The proxies get it only once the node has its log on record.
func (c Cluster) eventsEntryOf(s roster.Server, m Member) roster.Member {
	switch listed := s.Events; {
	case m.Learner:
		return roster.Member{ID: m.ID, InitialCluster: initialCluster(c.EventsMembers, func(peer Member) string {
			if owner := c.eventsServerOf(peer); owner != nil {
				return owner.Name
			}
			return fmt.Sprintf("%x", peer.ID)
		}, layout.EventsPeerPort)}
	case c.node(s.Name).Progress.Events == m.ID, listed != nil && listed.ID == m.ID && listed.Voter:
		return roster.Member{ID: m.ID, Voter: true}
	case listed != nil && listed.Founding != "" && (listed.ID == 0 || listed.ID == m.ID):
		return roster.Member{ID: m.ID, InitialCluster: listed.InitialCluster, Founding: listed.Founding}
	}
	return roster.Member{ID: m.ID}
}

func (c Cluster) forEventsOf(s roster.Server, n Node) verdict {
	m := c.eventsMemberOf(s)
	step := func(action Action, why string) verdict {
		return take(Step{Action: action, Events: true, Node: s.Name, Member: m.ID, Address: s.Address, Why: why})
	}
	switch {
	case m == nil && s.Events != nil:
		s.Events = nil
		return c.write(s, "recording that "+s.Name+" has no member for Events")
	case m == nil && (!c.holdsEvents(s) || isGoing(s)):
		return verdict{}
	case m == nil:
		return c.addEventsLearner(s, n)
	case s.Events == nil || *s.Events != c.eventsEntryOf(s, *m):
		s.Events = new(c.eventsEntryOf(s, *m))
		v := c.write(s, "recording the member for Events of "+s.Name)
		v.step.Events = s.Events.Voter
		return v
	case c.eventsMustGo(s) || m.Learner && !m.Healthy && m.SilentFor >= SilenceLimit:
		return c.removeEventsMember(s, n, *m)
	case m.Address != s.Address:
		return step(Readdress, fmt.Sprintf("moving the member for Events of %s to %s", s.Name, s.Address))
	case m.Learner && m.Healthy && n.Progress.Events == m.ID:
		return step(Promote, "giving the member for Events of "+s.Name+" its vote")
	case !s.Events.Voter:
		return waitFor(s.Name, "its member for Events to have a proven checkpoint")
	}
	return verdict{}
}

// eventsMustGo reports whether the server's listed member has no place any more, or can never run again.
func (c Cluster) eventsMustGo(s roster.Server) bool {
	return s.Events != nil && (!c.holdsEvents(s) || s.Events.ID != 0 && c.node(s.Name).Progress.EventsLost == s.Events.ID)
}

func (c Cluster) addEventsLearner(s roster.Server, n Node) verdict {
	now := tallyOf(c.EventsMembers)
	unsettled := slices.ContainsFunc(c.EventsMembers, func(m Member) bool {
		owner := c.eventsServerOf(m)
		return m.Learner || owner == nil || owner.Events == nil || !owner.Events.Voter
	})
	switch {
	case n.isDead():
		return waitFor(s.Name, "its machine to come back")
	case unsettled:
		return waitFor(s.Name, "its turn to get a member for Events")
	case !now.mayGrow():
		return waitFor(s.Name, "the etcd for Events, which has %s", now)
	}
	return take(Step{Action: AddLearner, Events: true, Node: s.Name, Address: s.Address, Why: "adding " + s.Name + " to the etcd for Events"})
}

func (c Cluster) removeEventsMember(s roster.Server, n Node, m Member) verdict {
	now := tallyOf(c.EventsMembers)
	heir := slices.IndexFunc(c.EventsMembers, func(other Member) bool { return other.ID != m.ID && other.Healthy && !other.Learner })
	switch after := now.without(m); {
	case !m.Learner && !after.quorate() && s.Phase == roster.Leaving && n.PhaseFor >= 2*EventsPatience:
		return c.foundEvents()
	case !m.Learner && !after.quorate():
		return waitFor(s.Name, "the etcd for Events to do without it\n  it would have %s", after)
	case m.Leader && m.Healthy:
		return take(Step{Action: MoveLeader, Events: true, Node: s.Name, Member: c.EventsMembers[heir].ID, Why: "moving the leadership for Events from " + s.Name})
	}
	return take(Step{Action: RemoveMember, Events: true, Node: s.Name, Member: m.ID, Why: "removing the member for Events of " + s.Name})
}

// forSilentEvents waits for a quorum that can return, and founds the cluster where there is none to wait for.
func (c Cluster) forSilentEvents() []verdict {
	var listed, voters, going int
	for _, s := range c.Servers {
		if s.Events != nil || c.node(s.Name).Progress.Events != 0 {
			listed++
		}
		if s.Events != nil && s.Events.Voter {
			voters++
		}
		if c.eventsMustGo(s) {
			going++
		}
	}
	if listed == 0 || (voters == 0 || going > 0) && c.EventsSilentFor >= EventsPatience {
		return []verdict{c.foundEvents()}
	}
	var all []verdict
	for _, s := range c.Servers {
		if c.holdsEvents(s) && (s.Events == nil || !s.Events.Voter) || c.eventsMustGo(s) {
			all = append(all, waitFor(s.Name, "the etcd for Events to have a quorum"))
		}
	}
	return all
}

// foundEvents begins with one member, on a server that is staying if there is one. Every earlier member is dropped.
func (c Cluster) foundEvents() verdict {
	servers, founder := c.withoutEvents(), -1
	for i, s := range servers {
		if m := c.memberOf(s); c.holdsEvents(s) && m.Healthy && (founder < 0 || c.stays(*m) && !c.stays(*c.memberOf(servers[founder]))) {
			founder = i
		}
	}
	if founder < 0 {
		return verdict{}
	}
	s := &servers[founder]
	alone := initialCluster([]Member{{Address: s.Address}}, func(Member) string { return s.Name }, layout.EventsPeerPort)
	s.Events = &roster.Member{InitialCluster: alone, Founding: c.Fresh}
	return take(Step{Action: WriteRoster, Node: s.Name, Servers: servers, Why: "founding the etcd for Events on " + s.Name})
}

// EventsAddresses returns where to ask for the members. With none listed, as after the roster was lost, the nodes say who has one.
func (c Cluster) EventsAddresses() (addresses []netip.Addr) {
	for _, s := range c.Servers {
		if s.Events != nil {
			addresses = append(addresses, s.Address)
		}
	}
	if len(addresses) > 0 {
		return addresses
	}
	for _, n := range c.Nodes {
		if n.Progress.Events != 0 && n.Address.IsValid() {
			addresses = append(addresses, n.Address)
		}
	}
	return addresses
}

// Founding returns the token of the etcd for Events that is being founded, or "".
func (c Cluster) Founding() string {
	for _, s := range c.Servers {
		if s.Events != nil && s.Events.Founding != "" {
			return s.Events.Founding
		}
	}
	return ""
}
