package membership_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	. "keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

var master = []roster.Role{roster.ControlPlane}

func addressOf(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}) }

// settledCluster has six nodes, n1 to n6, of which the first few are masters. Member i is on node i, and n1 leads.
func settledCluster(masters int) *Cluster {
	c := &Cluster{}
	for i := 1; i <= 6; i++ {
		name := fmt.Sprint("n", i)
		n := Node{Name: name, Exists: true, Ready: true, UID: name, Key: []byte(name), Address: addressOf(i), Addresses: []netip.Addr{addressOf(i)}, Hostname: name, RolesFor: time.Hour, PhaseFor: time.Hour}
		if i <= masters {
			n.Roles, n.ServesAPI = master, true
			c.Servers = append(c.Servers, roster.Server{
				Name: name, Address: n.Address, Roles: master, Key: n.Key, NodeUID: name, Member: &roster.Member{ID: uint64(i), Voter: true},
			})
			c.Members = append(c.Members, Member{ID: uint64(i), Name: name, Address: n.Address, Healthy: true, Leader: i == 1})
		}
		c.Nodes = append(c.Nodes, n)
	}
	return c
}

func kill(c *Cluster, i int) {
	c.Nodes[i-1].ServesAPI, c.Members[i-1].Healthy, c.Members[i-1].SilentFor = false, false, 250*time.Second
}

func unlabel(c *Cluster, nodes ...int) {
	for _, i := range nodes {
		c.Nodes[i-1].Roles = nil
	}
}

func enlist(c *Cluster, i int) {
	n := &c.Nodes[i-1]
	n.Roles = master
	c.Servers = append(c.Servers, roster.Server{Name: n.Name, Address: n.Address, Roles: master, Key: n.Key, NodeUID: n.UID, Phase: roster.Joining, Sealed: []byte("keys")})
}

// learn gives a single master a learner on n2.
func learn(c *Cluster) *Member {
	enlist(c, 2)
	c.Servers[1].Member = &roster.Member{ID: 2, InitialCluster: "n1=https://192.0.2.1:2380,n2=https://192.0.2.2:2380"}
	c.Members = append(c.Members, Member{ID: 2, Address: addressOf(2), Learner: true, Healthy: true})
	return &c.Members[1]
}

func external(c *Cluster) {
	c.ExternalEtcd, c.Members = true, nil
	for i := range c.Servers {
		c.Servers[i].Member = nil
	}
}

func text(refusals []Refusal) string {
	var lines []string
	for _, r := range refusals {
		lines = append(lines, r.Error())
	}
	return strings.Join(lines, "\n")
}

func TestNext(t *testing.T) {
	for name, test := range map[string]struct {
		masters int
		change  func(*Cluster)
		// step is the whole of Step.Why, and pending a part of what is pending.
		step, pending string
	}{
		"settled":                                    {3, func(*Cluster) {}, "", ""},
		"a silent voter stays":                       {3, func(c *Cluster) { kill(c, 3) }, "", ""},
		"the founder is adopted":                     {1, func(c *Cluster) { c.Servers[0].Member = nil }, "recording the etcd member of n1", ""},
		"a new label counts at once":                 {1, func(c *Cluster) { c.Nodes[1].Roles, c.Nodes[1].RolesFor = master, 0 }, "giving n2 the cluster's keys", ""},
		"all get keys before a learner is added":     {1, func(c *Cluster) { enlist(c, 2); c.Nodes[2].Roles = master }, "giving n3 the cluster's keys", ""},
		"the taint comes before the member":          {1, func(c *Cluster) { enlist(c, 2); c.TaintedMasters = true }, "tainting n2", ""},
		"a taint removed by hand stays so":           {1, func(c *Cluster) { c.TaintedMasters = true }, "", ""},
		"a living node goes first":                   {1, func(c *Cluster) { enlist(c, 2); enlist(c, 3); c.Nodes[1].Ready = false }, "adding n3 to etcd as a learner", ""},
		"one learner at a time":                      {1, func(c *Cluster) { learn(c); enlist(c, 3) }, "", "n3 waits for its turn, after the etcd learner n2"},
		"no vote before the acknowledgement":         {1, func(c *Cluster) { learn(c); c.Nodes[1].Progress.Member = 9 }, "", "proven checkpoint"},
		"the vote":                                   {1, func(c *Cluster) { learn(c); c.Nodes[1].Progress.Member = 2 }, "giving n2 its vote, once it has caught up", ""},
		"no vote for a silent learner":               {1, func(c *Cluster) { learn(c).Healthy = false; c.Nodes[1].Progress.Member = 2 }, "", "learner to answer"},
		"a dead machine's learner goes":              {1, func(c *Cluster) { m := learn(c); m.Healthy, m.SilentFor, c.Nodes[1].Down = false, SilenceLimit, true }, "removing the etcd learner of n2, which makes no progress", ""},
		"and it gets no other":                       {1, func(c *Cluster) { enlist(c, 2); c.Nodes[1].Down = true }, "", "its machine to come back"},
		"a slow learner stays":                       {1, func(c *Cluster) { m := learn(c); m.Healthy, m.SilentFor, m.ListedFor = false, time.Hour, time.Hour }, "", "learner to answer"},
		"a voter that would not boot is not serving": {2, func(c *Cluster) { c.Servers[1].Phase, c.Servers[1].Sealed = roster.Joining, []byte("keys") }, "", "checkpoints to be proven"},
		"the last label of a slow loop":              {3, func(c *Cluster) { unlabel(c, 1, 2, 3); c.Servers[0].Slipped, c.Servers[1].Slipped = true, true }, "noting that most voters have lost their label at once, which is no request", ""},
		"an edited record moves no member":           {1, func(c *Cluster) { c.Nodes[0].Address = addressOf(99) }, "", "readdress --address 192.0.2.1"},
		"one that blocks others goes":                {1, func(c *Cluster) { learn(c).ListedFor = time.Hour; enlist(c, 3) }, "removing the etcd learner of n2, which makes no progress", ""},
		"a node's problem is passed on":              {1, func(c *Cluster) { learn(c); c.Nodes[1].Progress.Problem = "no log; run: mend" }, "", "it reports: no log\n  run: mend"},
		"no growth past a dead voter":                {3, func(c *Cluster) { kill(c, 3); enlist(c, 4) }, "", "run: bootstrap node remove n3"},
		"a failing step blocks no other": {1, func(c *Cluster) {
			enlist(c, 2)
			c.Nodes[2].Roles, c.Deferred = master, map[string]bool{"n3": true}
		}, "adding n2 to etcd as a learner", ""},
		"the same host name":      {1, func(c *Cluster) { c.Nodes[1].Roles, c.Nodes[1].Hostname = master, "N1" }, "", "n1 has the same host name"},
		"no record":               {1, func(c *Cluster) { c.Nodes[1].Roles, c.Nodes[1].Key = master, nil }, "", "no pinned key"},
		"a token's role":          {1, func(c *Cluster) { c.Nodes[1].Pending = roster.Etcd }, "giving n2 its token's role, etcd", ""},
		"a removed label settles": {3, func(c *Cluster) { unlabel(c, 3); c.Nodes[2].RolesFor = SettleTime - 1 }, "", "labels to settle"},
		"two become one":          {2, func(c *Cluster) { unlabel(c, 2) }, "taking n2 off the proxies' lists", ""},
		"the last master stays":   {1, func(c *Cluster) { unlabel(c, 1) }, "", "run: kubectl label node n1 node-role.kubernetes.io/control-plane="},
		"the proxies get their time": {3, func(c *Cluster) {
			unlabel(c, 3)
			c.Servers[2].Phase, c.Nodes[2].PhaseFor = roster.Leaving, LeaveTime-1
		}, "", "the proxies"},
		"leadership moves first": {3, func(c *Cluster) { unlabel(c, 1); c.Servers[0].Phase = roster.Leaving }, "moving etcd's leadership from n1 to n2", ""},
		"one leaves at a time":   {5, func(c *Cluster) { unlabel(c, 2, 3); c.Servers[2].Phase = roster.Leaving }, "removing the etcd member of n3", "n2 waits for its turn to leave"},
		"a demotion that would cost the quorum": {3, func(c *Cluster) { kill(c, 3); unlabel(c, 2) }, "",
			"cannot demote n2: etcd would have 1 healthy voter of 2\n  n3 has not answered for 4m10s\n  bring n3 back, or remove it first\n  run: bootstrap node remove n3"},
		"a refusal undoes Leaving":            {3, func(c *Cluster) { kill(c, 3); unlabel(c, 2); c.Servers[1].Phase = roster.Leaving }, "putting n2 back on the proxies' lists", "cannot demote n2"},
		"a deleted Node":                      {3, func(c *Cluster) { unlabel(c, 3); c.Nodes[2].Exists = false }, "", "its Node was deleted"},
		"a Node that registered again":        {3, func(c *Cluster) { unlabel(c, 3); c.Nodes[2].UID = "new" }, "", "registered again"},
		"a dead machine is removed":           {3, func(c *Cluster) { kill(c, 3); c.Nodes[2].Remove, c.Nodes[2].RolesFor = true, 0 }, "taking n3 off the proxies' lists", ""},
		"a worker's Node goes first":          {1, func(c *Cluster) { c.Nodes[1].Remove = true }, "deleting the Node n2", ""},
		"then its record":                     {1, func(c *Cluster) { c.Nodes[1].Remove, c.Nodes[1].Exists = true, false }, "freeing the name n2", ""},
		"a new address":                       {1, func(c *Cluster) { c.Nodes[0].Address, c.Nodes[0].Addresses[0] = addressOf(99), addressOf(99) }, "moving the etcd member of n1 to 192.0.2.99", ""},
		"nothing moves while etcd is unknown": {3, func(c *Cluster) { unlabel(c, 3); c.Members = nil }, "", "etcd to list its members"},
		"a foreign voter stays":               {2, func(c *Cluster) { c.Members = append(c.Members, Member{ID: 255, Name: "x", SilentFor: time.Hour}) }, "", "etcdctl member remove ff"},
		"no member in an external etcd":       {1, func(c *Cluster) { external(c); c.Nodes[1].Roles = []roster.Role{roster.Etcd} }, "", "external etcd"},
		"an API server is no master": {2, func(c *Cluster) {
			external(c)
			unlabel(c, 1)
			c.Nodes[1].Roles, c.Servers[1].Roles = []roster.Role{roster.APIServer}, []roster.Role{roster.APIServer}
		}, "", "no other master is serving"},
	} {
		c := settledCluster(test.masters)
		test.change(c)
		step, pending := Next(*c)
		quiet := test.step == "" && test.pending == ""
		if step.Why != test.step || !strings.Contains(text(pending), test.pending) || quiet && len(pending) > 0 {
			t.Errorf("%s: the step is %q, want %q; pending, which should hold %q:\n%s", name, step.Why, test.step, test.pending, text(pending))
		}
	}
}

func TestLabelsThatVanishedTogetherMayReturnOneByOne(t *testing.T) {
	c := settledCluster(3)
	unlabel(c, 1, 2, 3)
	for i := range 3 {
		step, _ := Next(*c)
		c.Servers = step.Servers
		if step, pending := Next(*c); step.Action != Wait || len(pending) != 3-i {
			t.Fatalf("with %d labels the step is %q, and pending is:\n%s", i, step.Why, text(pending))
		}
		c.Nodes[i].Roles = master
	}
}

func TestALostRosterReturnsInOneWrite(t *testing.T) {
	c := settledCluster(3)
	want := c.Servers
	c.Servers, c.Nodes[3].Roles = nil, []roster.Role{roster.APIServer}
	unlabel(c, 3)
	step, _ := Next(*c)
	api, voters := roster.Endpoints(step.Servers)
	if _, before := roster.Endpoints(want); len(api) != 4 || !slices.Equal(voters, before) {
		t.Fatalf("the proxies get %v and %v", api, voters)
	}
	c.Servers = step.Servers
	if pending := text(Pending(*c)); !strings.Contains(pending, "n3 keeps its role") {
		t.Errorf("the voter with no label is not kept:\n%s", pending)
	}
}

func TestCanLeaveAndCanStopForEveryMixOfHealth(t *testing.T) {
	for voters := 1; voters <= 5; voters++ {
		for dead := range 1 << voters {
			c, others := settledCluster(voters), 0
			for i := range voters {
				if dead>>i&1 == 1 {
					kill(c, i+1)
				} else if i > 0 {
					others++
				}
			}
			quorum := 2*(others+1-dead&1) > voters
			if got, want := CanLeave(*c, "n1"), quorum && 2*others > voters-1; (got == nil) != want {
				t.Errorf("%d voters, dead %b: CanLeave is %v", voters, dead, got)
			}
			if got, want := CanStop(*c, "n1"), 2*others > voters; (got == nil) != want {
				t.Errorf("%d voters, dead %b: CanStop is %v", voters, dead, got)
			}
			if CanLeave(*c, "n6") != nil || CanStop(*c, "n6") != nil {
				t.Errorf("%d voters, dead %b: a worker is refused", voters, dead)
			}
		}
	}
}

func TestCanStopTrustsNeitherALeaverNorSilence(t *testing.T) {
	c := settledCluster(3)
	if c.Servers[2].Phase = roster.Leaving; CanStop(*c, "n1") == nil {
		t.Error("n1 may stop while n3 leaves")
	}
	c = settledCluster(3)
	if c.Members = nil; CanStop(*c, "n1") == nil || CanLeave(*c, "n1") == nil {
		t.Error("n1 may go although the members are unknown")
	}
}
