package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

// Options describe a run. It begins with three masters, and any further hosts as workers.
type Options struct {
	Seed          uint64
	Hosts, Faults int
	// Patience is how long the cluster gets after the last fault. The default allows for every rollout to be pending.
	Patience time.Duration
	// Sabotage is empty, or one of Sabotages.
	Sabotage string
}

func (o Options) String() string {
	command := fmt.Sprintf("make chaos SEED=%d HOSTS=%d FAULTS=%d", o.Seed, o.Hosts, o.Faults)
	if o.Sabotage != "" {
		command += " SABOTAGE=" + o.Sabotage
	}
	return command
}

// Report is the result of a run.
type Report struct {
	Inflicted map[Kind]int
	// Settled is the time from the end of the last fault to a healthy cluster, unless it stayed Unhealthy.
	Settled   time.Duration
	Unhealthy error
	// Verdict is empty if the history is Unreadable.
	Verdict
	Unreadable error
}

// Err returns all that the run found wrong.
func (r Report) Err() error {
	if r.Unreadable != nil {
		return errors.Join(r.Unhealthy, r.Unreadable)
	}
	return errors.Join(r.Unhealthy, r.Verdict.Err())
}

func (r Report) String() string {
	var total int
	var kinds []string
	for _, row := range odds {
		total += r.Inflicted[row.kind]
		kinds = append(kinds, fmt.Sprintf("%s %d", row.kind, r.Inflicted[row.kind]))
	}
	text := fmt.Sprintf("%d faults: %s\n%d operations judged, %d writes acknowledged, %d lost", total, strings.Join(kinds, ", "), r.Judged, r.Acknowledged, len(r.Lost))
	if r.Err() == nil {
		text += fmt.Sprintf("\nlinearizable, and healthy %s after the last fault", r.Settled)
	}
	return text
}

type run struct {
	*timeline
	lab *lab.Lab
	// views has the cluster as each host sees it through its proxy.
	views []*cluster.Cluster

	// frozen has a process ID for each host, and filled whether its disk is to stay full. They belong to follow.
	frozen map[string]string
	filled map[string]bool
	edits  chan step
	roles  chan Fault
	// masters belongs to changeRoles.
	masters []string
}

// Run builds a cluster and puts it through the seed's plan. If the story then fails, the timeline is saved with the logs.
func Run(t cluster.T, o Options) (report Report) {
	t.Helper()
	t.Logf("to repeat this run: %v", o)
	c, masters := build(t, o)
	plan, clients := Plan(o.Seed, o.Hosts, o.Faults), &clients{began: time.Now()}
	r := &run{
		timeline: &timeline{t: t, clients: clients, inflicted: map[Kind]int{}}, lab: c.Lab, masters: masters,
		frozen: map[string]string{}, filled: map[string]bool{}, edits: make(chan step, 2*len(plan)), roles: make(chan Fault),
	}
	for _, host := range c.Lab.Hosts() {
		r.views = append(r.views, c.On(host.Name()))
	}
	defer func() { c.Attach("timeline.txt", []byte(o.String()+"\n"+r.text.String())) }()

	ctx, cancel := context.WithCancel(t.Context())
	var calling, operating sync.WaitGroup
	finishOperating := sync.OnceFunc(func() { close(r.edits); close(r.roles); operating.Wait() })
	stop := func() { cancel(); finishOperating(); calling.Wait() }
	defer stop()
	for i, view := range r.views {
		calling.Go(func() { clients.run(ctx, i+1, view.Core.RESTClient()) })
	}
	operating.Go(func() { r.makeEdits(ctx) })
	operating.Go(func() { r.changeRoles(ctx) })

	c.Must(r.follow(ctx, plan))
	r.note("the last fault is over")
	ended := time.Now()
	defer time.AfterFunc(cmp.Or(o.Patience, 15*time.Minute), cancel).Stop()
	finishOperating()
	report.Unhealthy = r.settle(ctx)
	report.Inflicted, report.Settled = r.inflicted, cluster.Since(ended)
	stop()

	var history History
	for _, view := range r.views {
		if history, report.Unreadable = clients.history(t.Context(), view.Core.RESTClient()); report.Unreadable == nil {
			report.Verdict = history.Judge()
			break
		}
	}
	if report.Picture != nil {
		c.Attach("history.html", report.Picture)
	}
	return report
}

func build(t cluster.T, o Options) (_ *cluster.Cluster, masters []string) {
	t.Helper()
	// On a full disk the kubelet deletes the images that are not in use, such as a worker's of etcd.
	options := lab.Options{Hosts: o.Hosts, Registry: true}
	sabotage, sabotaged := Sabotages[o.Sabotage]
	if sabotaged {
		var err error
		if options.Programs, err = sabotage.build(t); err != nil {
			t.Fatalf("%v", err)
		}
	}
	c := cluster.Blank(t, options)
	c.RenderFrom(sabotage.configuration...)
	c.Start()
	hosts := c.HostNames()
	admin, err := c.Host.ReadFile(t.Context(), layout.AdminKubeconfig)
	c.Must(err)
	for _, host := range hosts {
		c.On(host).WriteFile(kubeconfig, string(admin))
	}
	c.JoinMasters(hosts[1:3]...)
	c.Join(c.Invite(), hosts[3:]...)
	c.WaitMasters(hosts[:3]...)
	return c, slices.Clone(hosts[:3])
}

// settle waits for health, until ctx ends.
func (r *run) settle(ctx context.Context) error {
	err := errors.New("an edit or a change of role could not be finished")
	for ctx.Err() == nil {
		looking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*operationTimeout)
		err = r.healthy(looking)
		cancel()
		if err == nil {
			r.note("healthy")
			return nil
		}
		wake.Pause(ctx, 3*time.Second)
	}
	return fmt.Errorf("the cluster did not become healthy: %w", err)
}

func (r *run) healthy(ctx context.Context) error {
	c := r.views[0].On(r.masters[0])
	daemonSets, err := c.Apps.DaemonSets(component.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, d := range daemonSets.Items {
		if s := d.Status; s.ObservedGeneration != d.Generation || s.UpdatedNumberScheduled != s.DesiredNumberScheduled || s.NumberReady != s.DesiredNumberScheduled {
			return fmt.Errorf("%s has %d pods up to date and %d ready, of %d", d.Name, s.UpdatedNumberScheduled, s.NumberReady, s.DesiredNumberScheduled)
		}
	}
	conditions := []cluster.Condition{c.MastersServe(r.masters...), c.Healthy}
	for _, view := range r.views {
		conditions = append(conditions, view.NodeIsReady(view.Host.Name()), view.Writes)
	}
	return cluster.All(conditions...)(ctx)
}
