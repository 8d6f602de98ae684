// Package metrics shows a node's state to Prometheus. It works everything out when it is scraped,
// so an idle node pays nothing for it.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/version"
)

// reportLife is how long a report is used. Making one reads every checkpoint's files.
const reportLife = time.Minute

// Node is where the figures come from. Board and Report are nil on a node that has no boot path.
type Node struct {
	Board     func(component.Name) (baton.View, baton.Note)
	Report    func(context.Context) (inspect.Report, error)
	General   func() Counts
	APISynced func() bool
}

// Counts says how many annotated pods are in each condition.
type Counts struct{ Inactive, Active, Refused, Stale int }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("keelson_"+name, help, labels, nil)
}

var (
	buildInfo      = describe("build_info", "Always 1. The label is the checkpointer's version.", "version")
	apiSynced      = describe("api_synced", "Whether the checkpointer is following this node's pods in the API.")
	servedBy       = describe("component_served_by", "1 for the kind of pod that holds the component's baton.", "component", "by")
	ready          = describe("component_ready", "Whether the component's program answers.", "component")
	standingBy     = describe("component_checkpoint_standing_by", "Whether the checkpoint of the proven revision is running.", "component")
	revisionFailed = describe("component_revision_failed", "Whether the DaemonSet's current revision was refused or stood down.", "component")
	rebootSafe     = describe("reboot_safe", "Whether the node could boot from what is on its disk.")
	checkpoints    = describe("pod_checkpoints", "Checkpoints of annotated pods.", "state")
	problems       = describe("pod_checkpoint_problems", "Annotated pods whose checkpoint cannot be made (refused) or refreshed (stale).", "problem")
)

// Handler serves the node's metrics, and those of this process.
func Handler(node Node) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&collector{node: node}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

type collector struct {
	node Node

	mutex     sync.Mutex
	safe      bool
	inspected time.Time
}

// Describe declares nothing, so that registering collects nothing.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// Collect is one scrape.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	count := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	flag := func(desc *prometheus.Desc, holds bool, labels ...string) {
		count(desc, map[bool]int{true: 1}[holds], labels...)
	}
	flag(buildInfo, true, version.Version)
	flag(apiSynced, c.node.APISynced())
	general := c.node.General()
	count(checkpoints, general.Inactive, "inactive")
	count(checkpoints, general.Active, "active")
	count(problems, general.Refused, "refused")
	count(problems, general.Stale, "stale")
	if c.node.Board == nil {
		return
	}
	flag(rebootSafe, c.rebootSafe())
	for _, name := range component.BootPath() {
		view, note := c.node.Board(name)
		if view.Ledger.Proven == "" && len(view.Contenders) == 0 && note.Pod == "" {
			continue // not this node's role
		}
		holder := view.Holder()
		for role, by := range map[baton.Role]string{baton.Parent: "daemonset", baton.Checkpoint: "checkpoint", baton.Temporary: "temporary", "": "none"} {
			flag(servedBy, holder.Role == role, string(name), by)
		}
		flag(ready, holder.Phase == baton.Ready, string(name))
		flag(standingBy, view.StandsBy(view.Ledger.Proven), string(name))
		flag(revisionFailed, note.Obstacle != "" || view.Ledger.Bars(note.PodUID, note.Revision), string(name))
	}
}

// rebootSafe is false if the node cannot be inspected: unknown is not healthy.
func (c *collector) rebootSafe() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Since(c.inspected) >= reportLife {
		report, err := c.node.Report(context.Background())
		if err != nil {
			slog.Error("cannot inspect the node", "error", err)
		}
		c.safe, c.inspected = err == nil && report.RebootSafe(), time.Now()
	}
	return c.safe
}
