package membership_test

import (
	"strings"
	"testing"

	. "keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

// dedicate makes a master a node with only the etcd role.
func dedicate(c *Cluster, nodes ...int) {
	c.DedicatedEtcd, c.Nodes[0].Progress.Voters = true, "192.0.2.1:2379,192.0.2.2:2379,192.0.2.3:2379"
	for _, i := range nodes {
		c.Nodes[i-1].Roles, c.Servers[i-1].Roles = []roster.Role{roster.Etcd}, []roster.Role{roster.Etcd}
	}
}

func lend(c *Cluster) {
	both := []roster.Role{roster.ControlPlane, roster.Etcd}
	c.Nodes[0].Roles, c.Nodes[0].Lends, c.Servers[0].Roles = both, true, both
}

// goExternal adds a voter that is no node's.
func goExternal(c *Cluster, moved bool) {
	c.ExternalEtcd, c.Members = true, append(c.Members, Member{ID: 99, Name: "theirs", Address: addressOf(99), Healthy: true})
	for i := range c.Nodes {
		c.Nodes[i].Progress.External = moved || i > 0
	}
}

// withEvents gives each master a voter for Events.
func withEvents(c *Cluster) {
	c.Events, c.Fresh = true, "fresh"
	for i, m := range c.Members {
		m.ID += 100
		c.EventsMembers, c.Servers[i].Events, c.Nodes[i].Progress.Events = append(c.EventsMembers, m), &roster.Member{ID: m.ID, Voter: true}, m.ID
	}
}

func TestShapes(t *testing.T) {
	const shedding, founding = "taking the etcd member of n1 off the proxies' lists", "founding the etcd for Events on n1"
	for name, test := range map[string]struct {
		masters       int
		change        func(*Cluster)
		step, pending string
	}{
		"a slip of the placement moves nothing":  {3, func(c *Cluster) { c.DedicatedEtcd = true }, "", "no node with the etcd role has a healthy voter"},
		"nor does a slip to external":            {3, func(c *Cluster) { c.ExternalEtcd = true }, "", "no member of the external etcd"},
		"the only master sheds":                  {2, func(c *Cluster) { dedicate(c, 2) }, shedding, ""},
		"but not onto a silent node":             {3, func(c *Cluster) { dedicate(c, 3); kill(c, 3) }, "", "has a healthy voter"},
		"nor before the others have a vote":      {2, func(c *Cluster) { dedicate(c, 2); enlist(c, 3); dedicate(c, 3) }, "adding n3 to etcd as a learner", "n1 waits for n3 to get its vote"},
		"nor while they are down":                {2, func(c *Cluster) { dedicate(c, 2); enlist(c, 3); dedicate(c, 3); c.Nodes[2].Down = true }, "", "node remove n3"},
		"or silent":                              {4, func(c *Cluster) { dedicate(c, 2, 3, 4); kill(c, 4) }, "", "n4, which is to keep"},
		"nor before an API server knows of them": {2, func(c *Cluster) { dedicate(c, 2); c.Nodes[0].Progress.Voters = "192.0.2.1:2379" }, "", "another healthy voter on its list"},
		"leadership moves first":                 {2, func(c *Cluster) { dedicate(c, 2); c.Servers[0].Shedding = true }, "moving etcd's leadership from n1 to n2", ""},
		"one sheds at a time":                    {3, func(c *Cluster) { dedicate(c, 3); c.Servers[1].Shedding = true }, "removing the etcd member of n2", "n1 waits for its turn"},
		"a move is taken back":                   {2, func(c *Cluster) { c.Servers[0].Shedding = true }, "putting n1 back on the proxies' lists", ""},
		"a loan lasts":                           {2, func(c *Cluster) { dedicate(c, 2); lend(c); c.EtcdNodes = 3 }, "", ""},
		"until the declared nodes vote":          {2, func(c *Cluster) { dedicate(c, 2); lend(c); c.EtcdNodes = 1 }, "ending the etcd role that n1 had for the cluster's start", ""},
		"members wait for the API servers":       {1, func(c *Cluster) { goExternal(c, false) }, "", "API server of n1 has yet to prove itself"},
		"and then go":                            {1, func(c *Cluster) { goExternal(c, true) }, shedding, ""},

		"Events are settled":             {3, withEvents, "", ""},
		"they begin with one member":     {3, func(c *Cluster) { c.Events = true }, founding, ""},
		"a quorum that may return stays": {3, func(c *Cluster) { withEvents(c); c.EventsMembers, c.EventsSilentFor = nil, 100*EventsPatience }, "", ""},
		"a lost log is replaced": {3, func(c *Cluster) {
			withEvents(c)
			c.EventsMembers[2].Healthy, c.Nodes[2].Progress.EventsLost = false, 103
		}, "removing the member for Events of n3", ""},
		"with the quorum, all are": {1, func(c *Cluster) {
			withEvents(c)
			c.EventsMembers, c.EventsSilentFor, c.Nodes[0].Progress.EventsLost = nil, EventsPatience, 101
		}, founding, ""},
		"their silence holds up no promotion": {3, func(c *Cluster) { withEvents(c); c.EventsMembers = nil; enlist(c, 4) }, "adding n4 to etcd as a learner", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := settledCluster(test.masters)
			test.change(c)
			step, pending := Next(*c)
			if step.Why != test.step || !strings.Contains(text(pending), test.pending) {
				t.Errorf("the step is %q, and pending is:\n%s", step.Why, text(pending))
			}
		})
	}
}
