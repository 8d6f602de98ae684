//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/nodestate"
)

// TestGrowAndShrink takes one master to three by label, replaces the first, and goes back to one, under a steady writer.
// With -short it cuts the first master instead of replacing it.
func TestGrowAndShrink(t *testing.T) {
	c := cluster.Blank(t, lab.Options{Hosts: 4})
	c.Render()
	c.Start()
	keys := keysOf(t, c)

	c.Join(c.Invite(), "n2", "n3")
	// n3 is a worker, then a master, and then a worker again.
	n2, n3 := c.On("n2"), c.On("n3")
	c.Must(cluster.All(c.NodeIsReady("n2"), c.NodeIsReady("n3"), keys.areGoneFrom(n2), keys.areGoneFrom(n3))(t.Context()))
	writer := n3.StartWriter()

	c.Label("n2", "n3")
	c.WaitMasters("n1", "n2", "n3")
	same(t, "the keys on a new master", fmt.Sprint(keysOf(t, n3)), fmt.Sprint(keys))
	t.Logf("three masters; the writer's longest pause so far: %s", writer.LongestPause())

	last := n2
	if testing.Short() {
		c.MakeLeader("n1")
		writesResume(t, n3, c.Cut)
		n2.Node("remove", "n1", "--yes")
	} else {
		removeTheLeader(t, c, n2, n3)
		c.Run("bootstrap", "reset", "--yes")
		c.Must(keys.areGoneFrom(c)(t.Context()))

		last = c.On("n4")
		n2.JoinMasters("n4")
		// With no wait: this is what join's exit means.
		last.Must(cluster.All(last.VotersAre("n2", "n3", "n4"), last.Direct().Writes)(t.Context()))
		last.WaitMasters("n2", "n3", "n4")

		last.Node("demote", "n2", "--yes")
		last.Must(last.VotersAre("n3", "n4")(t.Context()))
		last.Eventually("n2 has given up the keys", keys.areGoneFrom(n2))
	}

	last.Unlabel("n3")
	last.Eventually("n3 has left etcd", last.VotersAre(last.Host.Name()))
	last.Eventually("n3 has given up the keys", keys.areGoneFrom(n3))
	last.WaitMasters(last.Host.Name())
	last.Eventually("n3 knows the one master", knowsMasters(n3, last.Host.Name()))

	if !testing.Short() {
		mentions(t, last.Expect(1, "bootstrap", "node", "demote", "n4", "--yes").Stderr, "n4", "only voter")
		c.PowerCutTogether("n2", "n3", "n4")
		last.WaitMasters("n4")
		last.Must(cluster.All(keys.areGoneFrom(n2), keys.areGoneFrom(n3))(t.Context()))
	}
	last.NewDeploymentGetsPod(cluster.Ready)
	writer.Finish()
}

// removeTheLeader is the removal that stalls a cluster unless the leadership moves first.
func removeTheLeader(t *testing.T, first, second, third *cluster.Cluster) {
	t.Helper()
	first.MakeLeader(first.Host.Name())
	// raft logs this where it takes the lead at the leader's wish, and not after an election's time-out.
	count := fmt.Sprintf("grep -rhs 'received MsgTimeoutNow from %x' /var/log/pods/kube-system_etcd-* | wc -l", first.Members().Named(first.Host.Name()).ID)
	transfers := func() string { return second.Sh(count) + "+" + third.Sh(count) }
	before := transfers()

	writesResume(t, third, func() { second.Node("remove", first.Host.Name(), "--yes") })
	second.Must(second.VotersAre(second.Host.Name(), third.Host.Name())(t.Context()))
	same(t, "the removed Node", second.Kubectl("get", "node", first.Host.Name(), "--ignore-not-found"), "")
	if transfers() == before {
		second.Miss("no member logged that the leader handed over before it was removed")
	}
}

// writesResume holds the time in which a fault lets no write through a host's proxy to 5 s.
func writesResume(t *testing.T, through *cluster.Cluster, fault func()) {
	t.Helper()
	caller := through.StartCaller()
	fault()
	// Six seconds' worth, since a proxy may give up a server some time after the fault.
	caller.WaitForWrites(30)
	if calls := caller.Finish(); calls.LongestPause > 5*time.Second {
		through.Miss("writes did not resume within 5 s: %v\n%s", calls, firstOf(calls.Failures))
	}
}

func firstOf(failures []string) string { return strings.Join(failures[:min(len(failures), 10)], "\n") }

// knowsMasters is the condition that the list on a host's disk has just these API servers.
func knowsMasters(c *cluster.Cluster, masters ...string) cluster.Condition {
	return func(ctx context.Context) error {
		list, err := c.Host.ReadFile(ctx, string(nodestate.EndpointsFile("")))
		if err != nil {
			return err
		}
		known := strings.Count(string(list), `:6443"`) == len(masters) && !slices.ContainsFunc(masters, func(master string) bool {
			return !strings.Contains(string(list), `"`+c.Lab.Host(master).Address()+`:6443"`)
		})
		if !known {
			return fmt.Errorf("want %v, and %s has %s", masters, c.Host.Name(), list)
		}
		return nil
	}
}

// TestWorkerFindsNewMasters has two workers off while two of three masters are replaced, one dead and one living.
// The first finds the cluster through the master that is left. The second returns when that one is gone too.
func TestWorkerFindsNewMasters(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 7})
	growToThree(c, "n4", "n5")
	n3, n4, stranded := c.On("n3"), c.On("n4"), c.On("n5")
	for _, w := range []*cluster.Cluster{n4, stranded} {
		c.Eventually("the worker knows the three masters", knowsMasters(w, "n1", "n2", "n3"))
	}
	writer := n3.StartWriter()

	c.CutTogether("n1", "n4", "n5")
	writer.WaitForWrite()
	n3.Node("remove", "n1", "--yes")
	n3.JoinMasters("n6")
	n3.Node("remove", "n2", "--yes")
	c.CutTogether("n2")
	n3.JoinMasters("n7")
	n3.Eventually("the new masters serve", n3.MastersServe("n3", "n6", "n7"))
	writer.Finish()

	powerOn := n4.Boot()
	n4.Promptly("the worker's proxy takes a write", n4.Writes)
	t.Logf("first write through the worker %s after its power-on", cluster.Since(powerOn))
	n4.Eventually("the worker knows the new masters", knowsMasters(n4, "n3", "n6", "n7"))
	writesResume(t, n4, n3.Cut)

	n6 := c.On("n6")
	stranded.Boot()
	stranded.Must(knowsMasters(stranded, "n1", "n2", "n3")(t.Context()))
	stranded.Run("bootstrap", "join", n6.Host.Address())
	stranded.Must(cluster.All(knowsMasters(stranded, "n3", "n6", "n7"), stranded.Writes)(t.Context()))

	n3.Boot()
	n6.WaitMasters("n3", "n6", "n7")
}

// growToThree makes blank hosts the masters n1 to n3, and these workers.
func growToThree(c *cluster.Cluster, workers ...string) {
	c.Render()
	c.Start()
	c.JoinMasters("n2", "n3")
	c.Join(c.Invite(), workers...)
	c.WaitMasters("n1", "n2", "n3")
}
