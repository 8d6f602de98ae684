package role_test

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
)

var (
	address = netip.MustParseAddr("192.0.2.12")
	master  = []roster.Role{roster.ControlPlane}
	first   = roster.Server{Name: "n1", Address: netip.MustParseAddr("192.0.2.11"), Roles: master, Member: &roster.Member{ID: 1, Voter: true}}
)

func worker() nodestate.Node {
	return nodestate.Node{Name: "n2", Address: address, Components: nodestate.WorkerComponents()}
}

func server(member *nodestate.Member) nodestate.Node {
	return nodestate.Node{Name: "n2", Address: address, Etcd: member}
}

func listing(phase roster.Phase, member *roster.Member) []roster.Server {
	entry := roster.Server{Name: "n2", Address: address, Roles: master, Phase: phase, Member: member}
	if phase == roster.Joining {
		entry.Sealed = []byte("keys")
	}
	return []roster.Server{first, entry}
}

func TestThereAndBackAgain(t *testing.T) {
	o := role.Observed{Node: worker(), Servers: []roster.Server{first}}
	expect := func(when string, acknowledged uint64, want ...role.Action) {
		t.Helper()
		var got []role.Action
		for step := role.Next(o); step.Action != role.Wait && len(got) < 10; step = role.Next(o) {
			got = append(got, step.Action)
			o.HoldsKeys = step.Action == role.Unseal || o.HoldsKeys && step.Action != role.Wipe
			o.Etcd.HasData = o.Etcd.HasData && step.Action != role.Erase
			if step.Action != role.Wipe {
				o.Node = step.Node
			}
		}
		if !slices.Equal(got, want) || role.Acknowledged(o.Node, component.Etcd) != acknowledged {
			t.Fatalf("%s: took %v and acknowledged %d, want %v and %d", when, got, role.Acknowledged(o.Node, component.Etcd), want, acknowledged)
		}
	}
	expect("a worker", 0)
	o.Servers = listing(roster.Joining, nil)
	expect("keys are sealed to it", 0, role.Unseal)
	o.Servers = listing(roster.Joining, &roster.Member{ID: 2, InitialCluster: "n1=a,n2=b"})
	expect("its learner is added", 0, role.Record)
	o.Etcd.HasData, o.Etcd.Runs = true, true
	expect("the learner runs, and would not after a power cut", 0)
	o.Etcd.Boots = true
	expect("it would", 2, role.Sync)
	o.Servers = listing(roster.Serving, &roster.Member{ID: 2, Voter: true})
	expect("it votes", 2)
	o.Servers = nil
	expect("the roster is deleted", 2)
	o.Servers = listing(roster.Leaving, nil)
	expect("it is leaving", 2)
	o.Servers = []roster.Server{first}
	expect("it has left", 0, role.Release)
	o.Etcd.Runs = false
	expect("its member has stopped", 0, role.Erase, role.Wipe)
	if !reflect.DeepEqual(o.Node, worker()) || o.Etcd.HasData || o.HoldsKeys {
		t.Errorf("it is not the worker that it was: %+v", o)
	}
}

func everyState() (states []role.Observed) {
	nodes := []nodestate.Node{worker(), server(nil)}
	for _, member := range []nodestate.Member{{HasRun: true}, {ID: 2}, {ID: 2, HasRun: true}, {ID: 2, HasRun: true, Removed: true}} {
		nodes = append(nodes, server(&member))
	}
	rosters := [][]roster.Server{nil, {first}}
	for _, phase := range []roster.Phase{roster.Serving, roster.Joining, roster.Leaving} {
		for _, member := range []*roster.Member{nil, {ID: 2}, {ID: 2, InitialCluster: "a"}, {ID: 2, InitialCluster: "a", Voter: true}, {ID: 3, InitialCluster: "b"}} {
			rosters = append(rosters, listing(phase, member))
		}
	}
	for _, node := range nodes {
		for _, servers := range rosters {
			for bits := range 16 {
				states = append(states, role.Observed{
					Node: node, Servers: servers, HoldsKeys: bits&1 != 0, Etcd: role.Member{HasData: bits&2 != 0, Runs: bits&4 != 0, Boots: bits&8 != 0},
				})
			}
		}
	}
	return states
}

func TestNoStepRisksData(t *testing.T) {
	for _, o := range everyState() {
		step := role.Next(o)
		before, after := o.Node.Etcd, step.Node.Etcd
		var fault string
		switch {
		case step.Action == role.Wait:
		case step.Action == role.Wipe:
			if o.Node.IsServer() {
				fault = "a server's keys are wiped"
			}
		case step.Action == role.Erase:
			if !before.Removed || o.Etcd.Runs {
				fault = "a living member's data is deleted"
			}
		case step.Action == role.Release:
			if len(o.Servers) == 0 {
				fault = "a missing roster releases the node"
			}
		case before == nil && after != nil:
			if o.Etcd.HasData || roster.Find(o.Servers, "n2").Member.Voter {
				fault = "a member starts as a voter with no log, or on another's log"
			}
		case before != nil && (after == nil || after.Removed || before.HasRun && !after.HasRun), o.Node.IsServer() && !step.Node.IsServer():
			fault = "something is given up without witnesses"
		}
		if fault != "" {
			t.Errorf("%s: %+v in %+v", fault, step, o)
		}
	}
}

func TestARosterAloneReleasesNobody(t *testing.T) {
	others := []membership.Member{{ID: 1, Name: "n1"}}
	for _, test := range []struct {
		name      string
		id        uint64
		witnesses role.Witnesses
		released  bool
	}{
		{"both agree", 2, role.Witnesses{Members: others}, true},
		{"the label is there", 2, role.Witnesses{Roles: master, Members: others}, false},
		{"etcd is silent", 2, role.Witnesses{}, false},
		{"etcd has the member", 2, role.Witnesses{Members: append(others, membership.Member{ID: 2})}, false},
		{"etcd has the founder, who knows no ID", 0, role.Witnesses{Members: append(others, membership.Member{ID: 2, Name: "n2"})}, false},
	} {
		o := role.Observed{Node: server(&nodestate.Member{ID: test.id, HasRun: true}), Servers: []roster.Server{first}}
		if err := role.Confirm(o, role.Next(o), test.witnesses); (err == nil) != test.released {
			t.Errorf("%s: %v", test.name, err)
		}
	}
}

func TestAnEditedRoleStopsNothing(t *testing.T) {
	for _, test := range []struct {
		name           string
		listed, labels []roster.Role
		alone, stops   bool
	}{
		{"the labels agree", []roster.Role{roster.Etcd}, []roster.Role{roster.Etcd}, false, true},
		{"they do not", []roster.Role{roster.Etcd}, master, false, false},
		{"it has the only API server", []roster.Role{roster.Etcd}, []roster.Role{roster.Etcd}, true, false},
		{"the role is unknown", []roster.Role{"master"}, nil, false, false},
	} {
		o := role.Observed{Node: server(&nodestate.Member{ID: 2, HasRun: true}), Servers: listing(roster.Serving, &roster.Member{ID: 2, Voter: true})}
		if o.Servers[1].Roles = test.listed; test.alone {
			o.Servers = o.Servers[1:]
		}
		step := role.Next(o)
		if taken := step.Action != role.Wait && (step.Action != role.Release || role.Confirm(o, step, role.Witnesses{Roles: test.labels}) == nil); taken != test.stops {
			t.Errorf("%s: %+v is taken: %t", test.name, step, taken)
		}
	}
}

func TestEndpoints(t *testing.T) {
	const api1, api2, etcd1, etcd2 = "192.0.2.11:6443", "192.0.2.12:6443", "192.0.2.11:2379", "192.0.2.12:2379"
	current := nodestate.Endpoints{API: []string{"old:6443"}, Etcd: []string{"old:2379"}}
	moved := listing(roster.Serving, &roster.Member{Voter: true})
	moved[1].Address = netip.MustParseAddr("192.0.2.99")
	for _, test := range []struct {
		name      string
		node      nodestate.Node
		servers   []roster.Server
		api, etcd []string
	}{
		{"a worker has no use for etcd", worker(), []roster.Server{first}, []string{api1}, nil},
		{"a learner is not used", server(nil), listing(roster.Joining, &roster.Member{ID: 2}), []string{api1, api2}, []string{etcd1}},
		{"nor a server that leaves", server(nil), listing(roster.Leaving, &roster.Member{Voter: true}), []string{api1}, []string{etcd1}},
		{"a node knows its own address", server(&nodestate.Member{}), moved, []string{api1, api2}, []string{etcd1, etcd2}},
		{"no roster changes nothing", server(nil), nil, current.API, current.Etcd},
		{"nor one with nobody to use", server(nil), listing(roster.Leaving, nil)[1:], current.API, current.Etcd},
	} {
		if got := role.Endpoints(test.node, test.servers, current); !slices.Equal(got.API, test.api) || !slices.Equal(got.Etcd, test.etcd) {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}
