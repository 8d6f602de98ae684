//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
)

// TestPowerCuts cuts the power ten times in a row, each at another moment of the return from the cut before.
func TestPowerCuts(t *testing.T) {
	c := cluster.Up(t)
	writer := c.StartWriter()
	powerOn := time.Now()

	apiIsBack := func() {
		writer.WaitForWrite()
		t.Logf("  first write %s after power-on", cluster.Since(powerOn))
		writer.Verify()
	}
	allIsBack := func() {
		apiIsBack()
		c.WaitHealthy()
		t.Logf("  the DaemonSets serve %s after power-on", cluster.Since(powerOn))
	}
	parentTakesOver := func(name component.Name) func() {
		return func() {
			apiIsBack()
			c.Promptly(fmt.Sprintf("the DaemonSet's pod takes the baton of %s", name), boardShows(c, name, func(board baton.View) bool {
				return hasContender(board, baton.Parent, baton.Unready, baton.Ready)
			}))
		}
	}
	moments := []struct {
		name  string
		await func()
	}{
		{"start has just exited", func() {}},
		{"the DaemonSets serve", allIsBack},
		{"etcd returns to its DaemonSet", parentTakesOver(etcd)},
		{"etcd has just started", func() { c.Promptly("etcd runs", c.Succeeds("pgrep -x etcd")) }},
		{"the API has just come back", apiIsBack},
		{"the DaemonSets serve", allIsBack},
		{"the API server returns to its DaemonSet", parentTakesOver(apiServer)},
		{"the checkpointer returns to its DaemonSet", parentTakesOver(component.Checkpointer)},
		{"the proxy returns to its DaemonSet", parentTakesOver(component.Proxy)},
		{"the DaemonSets serve", allIsBack},
	}
	if testing.Short() {
		moments = moments[:3]
	}

	for i, moment := range moments {
		moment.await()
		t.Logf("cut %d of %d: %s (%s on)", i+1, len(moments), moment.name, cluster.Since(powerOn))
		powerOn = c.PowerCut()
	}
	allIsBack()
	c.NewDeploymentGetsPod(cluster.Ready)
	writer.Finish()
}

// boardShows is a condition on a component's verdicts and contenders.
func boardShows(c *cluster.Cluster, name component.Name, holds func(baton.View) bool) cluster.Condition {
	return func(context.Context) error {
		if board := c.Board(name); !holds(board) {
			return fmt.Errorf("verdicts: %s\ncontenders: %s", asJSON(c, board.Ledger), asJSON(c, board.Contenders))
		}
		return nil
	}
}

func hasContender(board baton.View, role baton.Role, phases ...baton.Phase) bool {
	return slices.ContainsFunc(board.Contenders, func(c baton.Contender) bool { return c.Role == role && slices.Contains(phases, c.Phase) })
}
