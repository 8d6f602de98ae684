package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/outbound"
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
		{"Finish etcd's move", p.move.work(), func() error { return afterStoring(c.requestShape(ctx, nil)) }},
		{"Send the workers to " + wayOf(p.front.wanted), p.front.moves, func() error { return c.moveWorkers(ctx, &p.front) }},
		{"Settle the API servers' names", p.front.settles, func() error { return c.settleNames(ctx, &p.front) }},
		{"Delete the files that nothing uses", len(p.unused), func() error {
			return afterStoring(each(p.unused, func(f file) error { return c.discard(ctx, f) }))
		}},
		{"Take the registry's and the proxy's settings from the nodes", len(p.outbound.take), func() error {
			return afterStoring(c.awaitOutbound(ctx, p.outbound.take, outbound.Settings{}))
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

// ErrStored marks a failure that came after the configuration was stored, so the stored one is no way back.
var ErrStored = errors.New("the configuration is stored, and nodes follow it once they can; to wait again and finish, run the same command")

func afterStoring(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n  %w", err, ErrStored)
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
