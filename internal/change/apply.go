package change

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/wake"
)

// step is left out if it has no work.
type step struct {
	title string
	work  int
	run   func() error
}

// Apply carries out a plan that has no Err. The configuration is stored only once it has worked,
// so the stored one is always a way back.
func (c *Client) Apply(ctx context.Context, p *Plan) error {
	steps := slices.DeleteFunc(slices.Concat([]step{
		{"Give the nodes the registry's and the proxy's settings", len(p.outbound.writes) + len(p.outbound.give), func() error { return c.giveOutbound(ctx, p) }},
		{"Apply the objects", len(p.writes), func() error { return c.writeUnlessOvertaken(ctx, p, p.writes) }},
		{"Set the nodes' zones", len(p.zones), func() error {
			return each(p.zones, func(z zoning) error { return c.setLabel(ctx, z.node, corev1.LabelTopologyZone, z.zone) })
		}},
	}, c.moveSteps(ctx, p.move), []step{
		{"Roll out " + strings.Join(p.follow, ", "), len(p.follow), func() error { return c.follow(ctx, p.follow) }},
		{"Give the kubelets their settings", len(p.kubelets), func() error {
			return each(p.kubelets, func(node string) error { return c.setKubelet(ctx, node, p.config.Kubelet.JSON()) })
		}},
		{"Set the masters' taint", len(p.taints), func() error {
			return each(p.taints, func(node string) error { return c.setTaint(ctx, node, !p.config.ControlPlane.Schedulable) })
		}},
		{"Add names to the API servers' certificates", p.front.adds, func() error { return c.addNames(ctx, &p.front) }},
		{"Remove the autoscaler", len(p.retired), func() error { return each(p.retired, func(o manifest.Object) error { return c.retire(ctx, o) }) }},
		{"Store the configuration", len(p.records), func() error { return c.writeUnlessOvertaken(ctx, p, p.records) }},
		{"Finish etcd's move", p.move.work(), func() error { return c.requestShape(ctx, nil) }},
		{"Send the workers to " + wayOf(p.front.wanted), p.front.moves, func() error { return c.moveWorkers(ctx, &p.front) }},
		{"Settle the API servers' names", p.front.settles, func() error { return c.settleNames(ctx, &p.front) }},
		{"Delete the files that nothing uses", len(p.unused), func() error {
			return each(p.unused, func(f file) error { return c.discard(ctx, f) })
		}},
		{"Take the registry's and the proxy's settings from the nodes", len(p.outbound.take), func() error {
			return c.awaitOutbound(ctx, p.outbound.take, outbound.Settings{})
		}},
	}), func(s step) bool { return s.work == 0 })
	for i, s := range steps {
		c.progress.Begin(i+1, len(steps), s.title)
		err := s.run()
		if c.progress.End(err); err != nil {
			return err
		}
	}
	return nil
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) writeAll(ctx context.Context, writes []write) error {
	return each(writes, func(w write) error { return c.write(ctx, w) })
}

func (c *Client) write(ctx context.Context, w write) error {
	c.progress.Detail(w.String())
	err := c.persist(ctx, func(ctx context.Context) error {
		if err := c.takeOver(ctx, w); err != nil {
			return err
		}
		_, err := c.objects.Apply(ctx, w.Object, metav1.ApplyOptions{Force: w.force})
		return err
	})
	if err != nil {
		return fmt.Errorf("apply %s: %w", w, w.discreet(err))
	}
	return nil
}

// takeOver changes only who owns the fields that must go, so that the pod template still changes in one write.
func (c *Client) takeOver(ctx context.Context, w write) error {
	if w.remove.Empty() {
		return nil
	}
	resource, err := c.objects.Resource(w.Object)
	if err != nil {
		return err
	}
	live, err := resource.Get(ctx, w.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if err := adopt(live, w.remove); err != nil {
		return err
	}
	_, err = resource.Update(ctx, live, metav1.UpdateOptions{FieldManager: manifest.FieldManager})
	return err
}

// Failure is a change that the cluster has turned down.
type Failure struct{ status.Problem }

func (f Failure) Error() string { return f.String() }

// The objects and the nodes' reports are not read at one instant, so one look can mix two states.
const (
	confirmSuccess = time.Second
	confirmFailure = 3 * time.Second
)

// follow waits until each component's present template serves everywhere, or one has failed.
func (c *Client) follow(ctx context.Context, components []string) error {
	return c.followAlso(ctx, components, func(status.Cluster) *status.Problem { return nil })
}

// followAlso is follow that also waits for as long as holdUp finds a problem.
func (c *Client) followAlso(ctx context.Context, components []string, holdUp func(status.Cluster) *status.Problem) error {
	var doneSince, failedSince time.Time
	lasted := func(since *time.Time, holds bool, needed time.Duration) bool {
		if !holds {
			*since = time.Time{}
		} else if since.IsZero() {
			*since = time.Now()
		}
		return holds && time.Since(*since) >= needed
	}
	for waitingFor := "the API"; ; {
		if cluster, err := c.gather(ctx); err == nil {
			rollout := cluster.Rollout(components, c.mountFailures(ctx))
			if problem := holdUp(cluster); problem != nil && !rollout.Failed {
				rollout.Problem = problem
			}
			if lasted(&failedSince, rollout.Failed, confirmFailure) {
				return Failure{*rollout.Problem}
			}
			if lasted(&doneSince, rollout.Problem == nil, confirmSuccess) {
				return nil
			}
			if rollout.Problem != nil && ctx.Err() == nil {
				waitingFor = rollout.Problem.Headline()
				c.progress.Detail(waitingFor)
				waitingFor = strings.Join(append([]string{waitingFor}, heldUp(cluster, components)...), "\n  ")
			}
		} else if ctx.Err() == nil {
			return fmt.Errorf("cannot follow the rollout: %w\n  on a master, run: bootstrap status --local", err)
		}
		if !wake.Pause(ctx, 2*pace) {
			return fmt.Errorf("gave up waiting for the rollout, which goes on: %w\n  %s\n  to wait again, run the same command", ctx.Err(), waitingFor)
		}
	}
}

// mountFailures returns by pod UID the host paths that keep failing to mount, of which a pod's own status says nothing.
func (c *Client) mountFailures(ctx context.Context) map[string]string {
	// The kubelet's back-off reaches this count after some 15 s.
	const lasting = 6
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	failures := map[string]string{}
	events, err := c.client.CoreV1().Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedMount"})
	if err != nil {
		return nil
	}
	for _, event := range events.Items {
		if event.Count >= lasting && strings.Contains(event.Message, "hostPath") {
			failures[string(event.InvolvedObject.UID)] = event.Message
		}
	}
	return failures
}
