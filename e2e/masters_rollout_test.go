//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
)

// ledgers holds each master's verdicts on one component.
type ledgers map[string]baton.Ledger

func ledgersOf(c *cluster.Cluster, name component.Name, hosts ...string) ledgers {
	all := ledgers{}
	for _, host := range hosts {
		all[host] = c.On(host).Board(name).Ledger
	}
	return all
}

// where lists the masters on which something has become true of the ledger.
func (now ledgers) where(before ledgers, holds func(now, before baton.Ledger) bool) (hosts []string) {
	for _, host := range masters {
		if ledger, asked := now[host]; asked && holds(ledger, before[host]) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func hasProven(now, before baton.Ledger) bool { return now.Proven != before.Proven }

func hasFailed(now, before baton.Ledger) bool {
	return now.Failure != nil && (before.Failure == nil || now.Failure.Revision != before.Failure.Revision)
}

func hasTried(now, before baton.Ledger) bool {
	return now.Granted && now.Trial != before.Trial || hasFailed(now, before) || hasProven(now, before)
}

// arrives waits until every master has proven another revision, and its program has the variable.
func arrives(t *testing.T, c *cluster.Cluster, name component.Name, before ledgers, variable string) {
	t.Helper()
	began := time.Now()
	c.Within(5*time.Minute, fmt.Sprintf("every master has proven the new %s", name), func(context.Context) error {
		now := ledgersOf(c, name, masters...)
		if failed := now.where(before, hasFailed); len(failed) > 0 {
			t.Fatalf("a good revision stood down on %s: %+v", failed[0], *now[failed[0]].Failure)
		}
		if len(now.where(before, hasProven)) < len(masters) {
			return fmt.Errorf("%s", asJSON(c, now))
		}
		return nil
	})
	t.Logf("proven on all three after %s", cluster.Since(began))
	c.WaitMasters(masters...)
	for _, master := range masters {
		c.On(master).Sh(fmt.Sprintf("grep -qz %s /proc/$(pgrep -x %s)/environ", variable, name))
	}
}

func goodRollout(name component.Name) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		before, members := ledgersOf(c, name, masters...), c.Members()
		writer, caller := c.On(worker).StartWriter(), c.On(worker).StartCaller()
		kubeSystem(c, "set", "env", resource(name), "EDITED=yes")
		arrives(t, c, name, before, "EDITED=yes")
		if calls := caller.Finish(); len(calls.Failures) > 0 {
			c.Miss("the rollout failed requests: %v\n%s", calls, firstOf(calls.Failures))
		}
		same(t, "the members", c.Members().String(), members.String())
		writer.Finish()
	}
}

// deleteParents deletes a DaemonSet's pods at once, when their successors are sure to be of its present template.
func deleteParents(c *cluster.Cluster, name component.Name, flags ...string) {
	c.Eventually("the DaemonSet controller has seen the change", func(context.Context) error {
		if set := daemonSet(c, name); set.Status.ObservedGeneration < set.Generation {
			return fmt.Errorf("it has seen generation %d of %d", set.Status.ObservedGeneration, set.Generation)
		}
		return nil
	})
	kubeSystem(c, append([]string{"delete", "pods", "-l", component.Label + "=" + string(name), "--wait=false"}, flags...)...)
}

// standsBy is the condition that a new revision on each of the hosts lacks nothing but its turn, or has had it.
func standsBy(c *cluster.Cluster, name component.Name, before ledgers, hosts ...string) cluster.Condition {
	var each []cluster.Condition
	for _, host := range hosts {
		each = append(each, boardShows(c.On(host), name, func(board baton.View) bool {
			trial := board.Ledger.Trial
			return hasTried(board.Ledger, before[host]) || trial != "" && trial != before[host].Trial && board.Find(baton.Checkpoint, trial).Phase != ""
		}))
	}
	return cluster.All(each...)
}

// triedOnAtMost is the condition that no more than so many of the hosts have tried a new revision.
func triedOnAtMost(c *cluster.Cluster, name component.Name, before ledgers, most int, hosts ...string) cluster.Condition {
	return func(context.Context) error {
		now := ledgersOf(c, name, hosts...)
		if tried := now.where(before, hasTried); len(tried) > most {
			return fmt.Errorf("%s was tried on %v: %s", name, tried, asJSON(c, now))
		}
		return nil
	}
}

func badRevision(t *testing.T, c *cluster.Cluster) {
	stopsAtTheFirst(t, c, "--no-such-flag", false, apiServer)
}

func badRevisionInAllParents(t *testing.T, c *cluster.Cluster) {
	stopsAtTheFirst(t, c, "--no-such-option", true, apiServer, etcd)
}

func stopsAtTheFirst(t *testing.T, c *cluster.Cluster, flag string, allAtOnce bool, names ...component.Name) {
	writer := c.On(worker).StartWriter()
	members, proven := c.Members(), provenEverywhere(c)
	var causes []cluster.Cause
	var contained []cluster.Condition
	for _, name := range names {
		before := ledgersOf(c, name, masters...)
		setFlags(c, name, flag)
		if allAtOnce {
			deleteParents(c, name)
			c.Eventually("the bad revision stands by on every master", standsBy(c, name, before, masters...))
		}
		c.Eventually(string(name)+" stands down on one master", func(context.Context) error {
			now := ledgersOf(c, name, masters...)
			if len(now.where(before, hasFailed)) == 0 {
				return fmt.Errorf("%s", asJSON(c, now))
			}
			return nil
		})
		causes = append(causes, cluster.Cause{Component: name, Message: "stood down.*" + flag[2:]})
		contained = append(contained, triedOnAtMost(c, name, before, 1, masters...))
	}
	c.Throughout(20*time.Second, "no second master tries the bad revision", contained...)
	for _, master := range masters {
		c.Eventually(master+" serves", c.On(master).Direct().Writes)
	}
	t.Logf("longest pause from the mistake itself: %s", writer.LongestPause())

	c.Remedy(c.Diagnose(causes...))
	c.WaitMasters(masters...)
	same(t, "the proven revisions", provenEverywhere(c), proven)
	// Members follow nodes, whatever becomes of the pods.
	same(t, "the members", c.Members().String(), members.String())
	writer.Finish()
}

func rolloutWithMasterDown(t *testing.T, c *cluster.Cluster) {
	const variable = "WAITED=yes"
	writer := c.On(worker).StartWriter()
	before, living := ledgersOf(c, apiServer, masters...), masters[:2]
	c.CutTogether("n3")
	writer.WaitForWrite()

	kubeSystem(c, "set", "env", resource(apiServer), variable)
	// The DaemonSet controller may begin with the dead master's pod, and then nothing would ask for a turn.
	deleteParents(c, apiServer, "--field-selector", "spec.nodeName=n2")
	c.Eventually("the new revision stands by on n2", standsBy(c, apiServer, before, "n2"))
	c.Throughout(20*time.Second, "no turn begins", triedOnAtMost(c, apiServer, before, 0, living...))
	c.Diagnose(cluster.Cause{Node: "n2", Component: apiServer, Message: "n3"})

	c.BootTogether("n3")
	arrives(t, c, apiServer, before, variable)
	writer.Finish()
}
