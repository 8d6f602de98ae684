package collect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/version"
)

type record struct {
	Images Watched `json:"images,omitempty"`
	Batons Watched `json:"batons,omitempty"`
}

func (c Collector) heldAt() time.Time {
	if info, err := os.Stat(c.Root.Path(HoldFile)); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// Hold touches HoldFile.
func Hold(root layout.Root) error {
	return durable.WriteFile(root.Path(HoldFile), []byte(time.Now().Format(time.RFC3339Nano)+"\n"), 0o644)
}

// Runtime is the part of cri.Client that a Collector uses.
type Runtime interface {
	Images(ctx context.Context) ([]cri.Image, error)
	Image(ctx context.Context, name string) (cri.Image, bool, error)
	RemoveImage(ctx context.Context, name string) error
	Pods(ctx context.Context) ([]cri.Pod, error)
}

// Collector looks after one node.
type Collector struct {
	Root    layout.Root
	Runtime Runtime
	// Keep is how long something stays after it was last needed.
	Keep time.Duration
}

// Wanted is what the cluster says the node may need next.
type Wanted struct {
	// Pods are the boot path's templates and the node's pods.
	Pods []corev1.PodSpec
	// Images are those of the cluster's components.
	Images []string
}

// needs lists images by name or ID, and batons by version.
type needs struct {
	images, batons []string
	// own are the images that Keelson runs, as opposed to workloads.
	own []string
}

func (n *needs) add(spec corev1.PodSpec) {
	underBaton := false
	for _, volume := range spec.Volumes {
		if volume.Image != nil {
			n.images = append(n.images, volume.Image.Reference)
		}
		if volume.HostPath == nil {
			continue
		}
		if below, inside := strings.CutPrefix(path.Clean(volume.HostPath.Path), layout.BatonDir("")+"/"); inside {
			build, _, _ := strings.Cut(below, "/")
			n.batons, underBaton = append(n.batons, build), true
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		n.images = append(n.images, container.Image)
		// A workload's container may be called etcd too.
		if underBaton && component.Name(container.Name).OnBootPath() {
			n.own = append(n.own, container.Image)
		}
	}
}

// needs fails if any source cannot be read: what is unknown may be needed.
func (c Collector) needs(ctx context.Context, wanted Wanted) (needs, error) {
	n := needs{images: append([]string{version.Image()}, wanted.Images...), own: slices.Clone(wanted.Images)}
	for _, spec := range wanted.Pods {
		n.add(spec)
	}
	shelf := store.Store{Root: c.Root}
	keys, err := shelf.List()
	if err != nil {
		return n, err
	}
	for _, key := range keys {
		pod := shelf.Pod(key)
		if pod == nil {
			return n, fmt.Errorf("the checkpoint %s cannot be read", key.Name)
		}
		n.add(pod.Spec)
	}
	pods, err := c.Runtime.Pods(ctx)
	for _, pod := range pods {
		for _, container := range pod.Containers {
			n.images = append(n.images, container.Image)
		}
	}
	// A build's image and its baton are of use only together.
	for _, build := range n.batons {
		n.images = append(n.images, version.ImageOf(build))
	}
	n.images = slices.Compact(slices.Sorted(slices.Values(n.images)))
	for _, image := range n.images {
		if build, isNodeImage := version.OfImage(image); isNodeImage {
			n.batons = append(n.batons, build)
		}
	}
	return n, err
}

// Collect deletes what has gone unneeded for long enough, and returns its names. It writes nothing while nothing changes.
func (c Collector) Collect(ctx context.Context, wanted Wanted, now time.Time) (deleted []string, _ error) {
	n, err := c.needs(ctx, wanted)
	if err != nil {
		return nil, err
	}
	file := nodestate.File[record](c.Root.Path(Dir, "watched.json"))
	r, _ := file.Read() // with no record, every clock starts now
	images, imagesErr := c.collectImages(ctx, &r, n, now.UTC())
	batons, batonsErr := c.collectBatons(&r, n, now.UTC())
	return append(images, batons...), errors.Join(imagesErr, batonsErr, file.Write(r))
}

// collectImages goes by ID, because the runtime removes an image under all its names.
// An image that Keelson has never run here is not its to delete: it may have been loaded by hand, for later.
func (c Collector) collectImages(ctx context.Context, r *record, n needs, now time.Time) (deleted []string, _ error) {
	held, err := c.Runtime.Images(ctx)
	if err != nil {
		return nil, err
	}
	var stock Stock
	needed, names := map[string]bool{}, map[string]string{}
	for _, name := range n.images {
		image, found, err := c.Runtime.Image(ctx, name)
		if err != nil {
			return nil, err
		}
		if needed[image.ID] = true; found && slices.Contains(n.own, name) {
			stock.Ours = append(stock.Ours, image.ID)
		}
	}
	for _, image := range held {
		isNodeImage := slices.ContainsFunc(image.Tags, version.IsImage)
		if isNodeImage {
			stock.Ours = append(stock.Ours, image.ID)
		} else if image.Pinned {
			needed[image.ID] = true
		}
		stock.Present, names[image.ID] = append(stock.Present, image.ID), strings.Join(append(slices.Clip(image.Tags), image.ID), " ")
	}
	stock.Needed = func(id string) bool { return needed[id] }
	var due []string
	r.Images, due = Sweep(r.Images, stock, c.heldAt(), now, c.Keep)
	for _, id := range due {
		if err := c.Runtime.RemoveImage(ctx, id); err != nil {
			return deleted, err
		}
		delete(r.Images, id)
		deleted = append(deleted, names[id])
	}
	return deleted, nil
}

func (c Collector) collectBatons(r *record, n needs, now time.Time) (deleted []string, _ error) {
	entries, err := os.ReadDir(c.Root.Path(layout.BatonDir("")))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	stock := Stock{Needed: func(build string) bool { return slices.Contains(n.batons, build) }}
	for _, entry := range entries {
		stock.Present = append(stock.Present, entry.Name())
	}
	stock.Ours = stock.Present
	var due []string
	r.Batons, due = Sweep(r.Batons, stock, c.heldAt(), now, c.Keep)
	for _, build := range due {
		if err := durable.Remove(c.Root.Path(layout.BatonDir(build))); err != nil {
			return deleted, err
		}
		delete(r.Batons, build)
		deleted = append(deleted, layout.BatonDir(build))
	}
	return deleted, nil
}
