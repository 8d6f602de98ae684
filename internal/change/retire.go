package change

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// planRetirement finds what is left of an autoscaler that is switched off.
// It asks the cluster and not the stored configuration, since an apply that failed has left objects too.
func (c *Client) planRetirement(ctx context.Context, p *Plan, wanted []object) error {
	const name = config.ComponentAutoscaler
	if p.config.Runs(name) {
		return nil
	}
	text, err := assets.Render(name+".yaml", assets.Values{})
	if err != nil {
		return err
	}
	objects, err := manifest.Parse(name+".yaml", text)
	if err != nil {
		return err
	}
	for _, o := range objects {
		var live *unstructured.Unstructured
		if err := c.persist(ctx, func(ctx context.Context) (err error) {
			live, err = c.objects.Get(ctx, o)
			return err
		}); err != nil {
			return fmt.Errorf("look for %s: %w", o, err)
		}
		takenOver := slices.ContainsFunc(wanted, func(w object) bool { return w.String() == o.String() })
		if live != nil && live.GetLabels()[render.AddonLabel] == name && !takenOver {
			// In the template's order, so its rights go before the policies that confine them.
			p.retired, p.Changes = append(p.retired, o), append(p.Changes, Change{Action: "delete", Object: o.String()})
		}
	}
	return nil
}

func (c *Client) retire(ctx context.Context, o manifest.Object) error {
	c.progress.Detail(o.String())
	return c.remove(ctx, o, func(ctx context.Context) error {
		resource, err := c.objects.Resource(o)
		if err != nil {
			return err
		}
		return resource.Delete(ctx, o.GetName(), metav1.DeleteOptions{})
	})
}
