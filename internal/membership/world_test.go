package membership_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	. "keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
)

// world is a simulated cluster. Its machines follow the roster by the real rules of package role.
type world struct {
	Cluster
	machines []*machine
	// version counts the roster's writes, and serial makes IDs.
	version, serial int
	now             time.Duration
	// since holds when the controller first saw each fact.
	since map[string]time.Duration
	// events holds the members of every etcd for Events that was founded, by its token.
	events map[string][]Member
	// asked is the one that answered the controller last.
	asked string
}

type machine struct {
	// Node holds what the API has.
	Node
	off        bool
	state      nodestate.Node
	keys, data bool
	// eventsData names the cluster for Events whose log it has.
	eventsData string
	// innocent says that it lost its labels with its Node.
	innocent bool
	// relabelled is when its labels last changed.
	relabelled time.Duration
}

func newWorld(externalEtcd, tainted bool) *world {
	w := &world{Cluster: Cluster{Shape: roster.Shape{ExternalEtcd: externalEtcd}, TaintedMasters: tainted}, serial: 10, events: map[string][]Member{}}
	for i := range 5 {
		w.machines = append(w.machines, &machine{Node: Node{Name: fmt.Sprint("n", i+1)}})
		w.join(w.machines[i], "")
	}
	first := w.machines[0]
	first.Roles, first.Tainted, first.keys, first.state.Components = master, tainted, true, nil
	w.Servers = []roster.Server{{Name: first.Name, Address: first.Address, Roles: master, NodeUID: first.UID}}
	if !externalEtcd {
		first.data, first.state.Etcd = true, &nodestate.Member{ID: 1, HasRun: true}
		w.Members = []Member{{ID: 1, Name: first.Name, Address: first.Address, Leader: true}}
	}
	return w
}

func (w *world) next() int { w.serial++; return w.serial }

func (w *world) freshAddress() netip.Addr {
	i := w.next()
	return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
}

// join admits a blank machine.
func (w *world) join(m *machine, pending roster.Role) {
	*m = machine{Node: Node{Name: m.Name, Hostname: m.Name, Key: []byte(m.Name), Address: w.freshAddress(), Pending: pending}}
	m.state = nodestate.Node{Name: m.Name, Address: m.Address, Components: nodestate.WorkerComponents()}
	w.register(m)
}

func (w *world) register(m *machine) {
	if !m.Exists && m.Key != nil {
		m.Exists, m.UID = true, fmt.Sprint(w.next())
	}
}

func (m *machine) deleteNode() {
	m.Exists, m.UID, m.Roles, m.Tainted, m.Progress, m.innocent, m.Lends = false, "", nil, false, roster.Progress{}, true, false
}

func (w *world) label(m *machine, roles []roster.Role) {
	if m.Exists && !slices.Equal(m.Roles, roles) {
		m.Roles, m.innocent, m.relabelled, m.Lends = roles, false, w.now, false
	}
}

func (w *world) named(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.Name == name })]
}

// host returns the machine on which a member's program runs.
func (w *world) host(member Member) *machine {
	for _, m := range w.machines {
		if !m.off && m.data && m.state.Runs(component.Etcd) && m.state.Etcd.ID == member.ID {
			return m
		}
	}
	return nil
}

func (w *world) quorate() bool {
	margin := 0
	for _, member := range w.Members {
		switch {
		case member.Learner:
		case w.host(member) != nil:
			margin++
		default:
			margin--
		}
	}
	return w.ExternalEtcd || margin > 0
}

func (m *machine) runsAPI() bool { return !m.off && m.keys && m.state.Runs(component.APIServer) }

// serves reports whether a client of a proxy gets an answer. Proxies keep their lists while the roster is lost.
func (w *world) serves() bool {
	return w.quorate() && slices.ContainsFunc(w.machines, func(m *machine) bool {
		s := roster.Find(w.Servers, m.Name)
		return m.runsAPI() && (len(w.Servers) == 0 || s != nil && s.Phase != roster.Leaving && roster.Runs(s.Roles, component.APIServer))
	})
}

func (w *world) hasController() bool {
	return w.quorate() && slices.ContainsFunc(w.machines, func(m *machine) bool { return m.runsAPI() && slices.Contains(m.Roles, roster.ControlPlane) })
}

func (w *world) observe() Cluster {
	c, last := w.Cluster, w.since
	w.since = map[string]time.Duration{}
	held := func(fact ...any) time.Duration {
		key := fmt.Sprint(fact...)
		start, seen := last[key]
		if !seen {
			start = w.now
		}
		w.since[key] = start
		return w.now - start
	}
	c.Members = slices.Clone(c.Members)
	for i := range c.Members {
		member := &c.Members[i]
		member.ListedFor = held("member", member.ID)
		if member.Healthy = w.host(*member) != nil; !member.Healthy {
			member.SilentFor = held("silent", member.ID)
		}
	}
	for _, m := range w.machines {
		n := m.Node
		n.Ready, n.ServesAPI, n.RolesFor = m.Exists && !m.off, m.runsAPI(), held(m.Name, m.UID, m.Roles)
		if m.Exists {
			n.Down, n.Addresses = m.off, []netip.Addr{m.state.Address}
		}
		if s := roster.Find(w.Servers, m.Name); s != nil {
			n.PhaseFor = held(m.Name, s.Phase, s.Shedding)
		}
		c.Nodes = append(c.Nodes, n)
	}
	w.observeEvents(&c, held)
	return c
}

// apply does what the API and etcd would do with a step.
func (w *world) apply(step Step) {
	if step.Events && step.Action != WriteRoster {
		w.applyToEvents(step)
		return
	}
	i := slices.IndexFunc(w.Members, func(m Member) bool { return m.ID == step.Member })
	switch step.Action {
	case Wait:
	case WriteRoster:
		w.Servers = slices.Clone(step.Servers)
		w.version++
		for i, s := range w.Servers {
			if NeedsKeys(s) {
				w.Servers[i].Sealed = []byte("keys")
			}
		}
	case Label:
		m := w.named(step.Node)
		w.label(m, slices.DeleteFunc([]roster.Role{roster.ControlPlane, roster.APIServer, roster.Etcd}, func(r roster.Role) bool {
			return r != step.Role && !slices.Contains(m.Roles, r)
		}))
	case Unlabel:
		m := w.named(step.Node)
		w.label(m, slices.DeleteFunc(slices.Clone(m.Roles), func(r roster.Role) bool { return r == step.Role }))
	case ClearPending:
		w.named(step.Node).Pending = ""
	case Taint, Untaint:
		w.named(step.Node).Tainted = step.Action == Taint
	case Readdress:
		w.Members[i].Address = step.Address
	case MoveLeader:
		for j := range w.Members {
			w.Members[j].Leader = j == i
		}
	case RemoveMember:
		w.Members = slices.Delete(w.Members, i, i+1)
	case Promote:
		if i >= 0 && w.host(w.Members[i]) != nil {
			w.Members[i].Learner = false
		}
	case AddLearner:
		if !slices.ContainsFunc(w.Members, func(m Member) bool { return m.Learner || m.Address == step.Address }) {
			w.Members = append(w.Members, Member{ID: uint64(w.next()), Address: step.Address, Learner: true})
		}
	case DeleteNode:
		w.named(step.Node).deleteNode()
	case DeleteRecord:
		w.named(step.Node).Node = Node{Name: step.Node}
	}
}

// follow lets a machine take one step of its own.
func (w *world) follow(m *machine) {
	if m.off || !w.quorate() {
		return
	}
	w.startLearner(m)
	runs := m.state.Runs(component.Etcd) && m.data
	w.startEvents(m)
	_, voters := roster.Endpoints(w.Servers)
	events := m.state.Runs(component.Events) && m.eventsData != ""
	o := role.Observed{
		Node: m.state, Servers: w.Servers, HoldsKeys: m.keys, Boots: m.state.IsServer(),
		Etcd: role.Member{HasData: m.data, Runs: runs, Boots: runs}, Voters: voters, Events: role.Member{HasData: m.eventsData != "", HasLog: m.eventsData != "", Runs: events, Boots: events},
	}
	switch step := role.Next(o); step.Action {
	case role.Wait:
		if m.Exists {
			m.Progress = role.Progress(o, step)
		}
	case role.Wipe:
		m.keys = false
	case role.Release:
		if role.Confirm(o, step, role.Witnesses{Roles: m.Roles, Members: w.Members}) == nil {
			m.state = step.Node
		} else if m.Exists {
			m.Progress = role.Progress(o, step)
		}
	case role.Unseal:
		m.keys, m.state = true, step.Node
	case role.Erase:
		if m.state = step.Node; step.Of == component.Events {
			m.eventsData = ""
		} else {
			m.data = false
		}
	case role.Record, role.Sync:
		m.state = step.Node
	}
}

// startLearner checks the initial cluster as etcd does: it has exactly the members' peer URLs, and the node's own name.
func (w *world) startLearner(m *machine) {
	if m.data || !m.state.Runs(component.Etcd) || m.state.Etcd.HasRun {
		return
	}
	peers := m.state.Etcd.InitialCluster
	for _, member := range w.Members {
		if !strings.Contains(peers, "=https://"+member.Address.String()+":2380") {
			return
		}
	}
	i := slices.IndexFunc(w.Members, func(member Member) bool { return member.ID == m.state.Etcd.ID })
	if i >= 0 && strings.Count(peers, "=") == len(w.Members) && strings.Contains(peers, m.Name+"=https://"+m.state.Address.String()+":") {
		m.data, w.Members[i].Name = true, m.Name
	}
}

func (w *world) elect() {
	if !slices.ContainsFunc(w.Members, func(m Member) bool { return m.Leader && w.host(m) != nil }) {
		winner := slices.IndexFunc(w.Members, func(m Member) bool { return !m.Learner && w.host(m) != nil })
		for i := range w.Members {
			w.Members[i].Leader = i == winner
		}
	}
}
