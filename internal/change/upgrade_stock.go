package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/courier"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
)

// Every delivery goes through the operator's own connection, and every pull to one registry.
const (
	parallelDeliveries = 4
	parallelPulls      = 16
)

// delivery is what each node is to get, and which have it.
type delivery struct {
	parcels map[string]courier.Parcel
	images  map[string][]string
	done    map[types.UID]bool
}

func (u *upgrader) courier() courier.Courier {
	return courier.Courier{Config: u.credentials, Client: u.client}
}

// imagesOf returns by component the images that the plan's rollouts need from a registry.
func (u *upgrader) imagesOf(ctx context.Context, components []string) (map[string][]string, error) {
	cfg, err := u.storedConfiguration(ctx)
	if err != nil {
		return nil, err
	}
	images := map[string][]string{}
	for _, step := range u.Steps {
		if step.Action != upgrade.Roll {
			continue
		}
		objects, err := u.objectsAt(cfg, step.State)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			// Only the kubelet can pull with a Secret.
			if spec := o.podSpec(); touches(step, o) && slices.Contains(components, o.component()) && len(spec.ImagePullSecrets) == 0 {
				images[o.component()] = slices.DeleteFunc(imagesIn(spec), version.IsImage)
			}
		}
	}
	return images, nil
}

func imagesFor(cluster status.Cluster, node *corev1.Node, images map[string][]string) (wanted []string) {
	for name, own := range images {
		if mayRun(cluster, node, name) {
			wanted = append(wanted, own...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(wanted)))
}

func (u *upgrader) pull(ctx context.Context, step upgrade.Step) error {
	images, err := u.imagesOf(ctx, step.Components)
	if err != nil {
		return err
	}
	cluster, err := u.gather(ctx)
	if err != nil {
		return err
	}
	nodes := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n corev1.Node) bool { return len(imagesFor(cluster, &n, images)) == 0 })
	return u.onEach(nodes, parallelPulls, func(node *corev1.Node) error {
		return u.courier().Pull(ctx, addressOf(cluster, node, u.build), imagesFor(cluster, node, images))
	})
}

func (u *upgrader) deliver(ctx context.Context, step upgrade.Step) error {
	images, err := u.imagesOf(ctx, step.Components)
	if err != nil {
		return err
	}
	// The others do not change. These are the node image in a registry of the user's.
	for name, own := range images {
		images[name] = slices.DeleteFunc(own, func(image string) bool { return !strings.HasSuffix(image, ":"+version.Version) })
	}
	u.delivery = &delivery{parcels: map[string]courier.Parcel{}, images: images, done: map[types.UID]bool{}}
	for architecture, programs := range u.programs {
		if u.delivery.parcels[architecture], err = courier.Pack(programs); err != nil {
			return err
		}
	}
	cluster, err := u.gather(ctx)
	if err != nil {
		return err
	}
	return u.deliverTo(ctx, cluster, cluster.Nodes)
}

func (u *upgrader) deliverTo(ctx context.Context, cluster status.Cluster, nodes []corev1.Node) error {
	err := u.onEach(nodes, parallelDeliveries, func(node *corev1.Node) error {
		address := addressOf(cluster, node, u.From)
		parcel, found := u.delivery.parcels[address.Architecture]
		if !found {
			return fmt.Errorf("there are no programs for its architecture, %s; name their directory with --programs", address.Architecture)
		}
		return u.courier().Deliver(ctx, address, parcel, imagesFor(cluster, node, u.delivery.images))
	})
	for _, node := range nodes {
		u.delivery.done[node.UID] = err == nil
	}
	return err
}

// deliverToLatecomers serves the nodes that have registered since the delivery, perhaps with the earlier build.
func (u *upgrader) deliverToLatecomers(ctx context.Context, cluster status.Cluster) error {
	if u.delivery == nil {
		return nil
	}
	late := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n corev1.Node) bool { return u.delivery.done[n.UID] || cluster.IsOff(n.Name) })
	if len(late) == 0 {
		return nil
	}
	if err := u.deliverTo(ctx, cluster, late); err != nil {
		return err
	}
	// The kubelet would try these again only after its back-off.
	for _, pod := range cluster.Pods {
		there := slices.ContainsFunc(late, func(n corev1.Node) bool { return n.Name == pod.Spec.NodeName })
		lacked := batonOf(pod.Spec) == version.Version || slices.Contains(imagesIn(pod.Spec), version.Image())
		if owner := metav1.GetControllerOf(&pod); there && lacked && pod.Status.Phase == corev1.PodPending && owner != nil && owner.Kind == "DaemonSet" {
			_ = u.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}) // it only saves time
		}
	}
	return nil
}

// onEach lets every node have its try, so that one run names all that fail.
func (u *upgrader) onEach(nodes []corev1.Node, parallel int, work func(*corev1.Node) error) error {
	errs := make([]error, len(nodes))
	var finished atomic.Int64
	var group errgroup.Group
	group.SetLimit(parallel)
	for i := range nodes {
		group.Go(func() error {
			if err := work(&nodes[i]); err != nil {
				errs[i] = fmt.Errorf("node %s: %w", nodes[i].Name, err)
			}
			u.progress.Detail(fmt.Sprintf("%d of %d nodes", finished.Add(1), len(nodes)))
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(errs...)
}

// addressOf chooses an image that the node has: that of a checkpointer which runs there, or else a node image that the
// kubelet lists, or else that of the given build. One of this build that nothing runs comes last: it may be from a
// delivery that a power cut ended, and then goes together with every pod that uses it.
func addressOf(cluster status.Cluster, node *corev1.Node, build string) courier.Address {
	var running []string
	for _, pod := range cluster.Pods {
		if main := checkpoint.MainContainer(component.Checkpointer, &pod.Spec); main != nil && pod.Spec.NodeName == node.Name && pod.Status.Phase == corev1.PodRunning {
			running = append(running, main.Image)
		}
	}
	ours, listed := func(image string) bool { return image == version.Image() }, nodeImagesOf(node)
	var images []string
	if slices.ContainsFunc(running, ours) {
		images = []string{version.Image()}
	}
	images = slices.Concat(images, running, slices.DeleteFunc(slices.Clone(listed), ours), listed, []string{version.ImageOf(build)})
	return courier.Address{Node: node.Name, Architecture: node.Status.NodeInfo.Architecture, Image: images[0]}
}

func nodeImagesOf(node *corev1.Node) (images []string) {
	for _, image := range node.Status.Images {
		images = append(images, slices.DeleteFunc(slices.Clone(image.Names), func(name string) bool { return !version.IsImage(name) })...)
	}
	return images
}
