package nodeimage

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/version"
)

// unsynced names the images that were being fetched during one boot.
//
// containerd records an unpacked layer durably and leaves its files in the page cache. After a power cut the image
// then looks present while its files are empty, and nothing in the runtime tells. So this record is written before
// a fetch and removed after the sync that follows it, and one from an earlier boot condemns its images.
type unsynced struct {
	Boot   string   `json:"boot"`
	Images []string `json:"images"`
}

func (in installer) record() nodestate.File[unsynced] {
	return nodestate.File[unsynced](in.root.Path(layout.Unsynced, "images.json"))
}

func (in installer) readRecord() (unsynced, error) {
	record, err := in.record().Read()
	if errors.Is(err, fs.ErrNotExist) {
		return unsynced{}, nil
	}
	return record, err
}

// durably has the missing images fetched, such that no power cut leaves one that passes for whole.
func (in installer) durably(ctx context.Context, missing func(earlier unsynced) ([]string, error), fetch func([]string) error) (changed bool, err error) {
	earlier, err := in.readRecord()
	if err != nil {
		return false, err
	}
	if len(earlier.Images) > 0 && earlier.Boot != in.boot {
		in.progress("discarding images that were being fetched when the power failed")
		if err := in.discard(ctx, earlier.Images); err != nil {
			return true, err
		}
	}
	names, err := missing(earlier)
	if err != nil {
		return false, err
	}
	dir, err := in.runtime.ImageFilesystem(ctx)
	if err != nil {
		return false, err
	}
	if len(names) > 0 {
		touched := slices.Concat(earlier.Images, names)
		if slices.Contains(names, in.sandbox) {
			touched = append(touched, in.sandboxSources()...)
		}
		if err := in.record().Write(unsynced{Boot: in.boot, Images: distinct(touched)}); err != nil {
			return false, err
		}
	}
	changed = len(names) > 0
	fetchErr := fetch(names)
	if fetchErr == nil {
		fetchErr = in.keepSandbox(ctx)
	}
	if ctx.Err() != nil {
		return changed, errors.Join(fetchErr, ctx.Err()) // the runtime may still be unpacking, so the record stays
	}
	// Also when nothing was fetched: somebody else may just have loaded the images.
	if err := in.sync(dir); err != nil {
		return changed, errors.Join(fetchErr, err)
	}
	// Also when a pull failed: the user may now load that image by hand, and it must not be condemned.
	return changed, errors.Join(fetchErr, durable.Remove(in.root.Path(layout.Unsynced)))
}

// DiscardUnsynced removes the images that an interrupted Ensure may have left damaged.
// Whoever deletes Keelson's files calls it first, since the record of them is among those files.
func DiscardUnsynced(ctx context.Context, client *cri.Client) error {
	in := installer{runtime: client, store: ctr(client.Endpoint())}
	earlier, err := in.readRecord()
	if err != nil || len(earlier.Images) == 0 {
		return err
	}
	return in.discard(ctx, earlier.Images)
}

func (in installer) discard(ctx context.Context, images []string) error {
	pods, err := in.runtime.Pods(ctx)
	if err != nil {
		return err
	}
	for _, name := range images {
		image, found, err := in.runtime.Image(ctx, name)
		if err != nil {
			return err
		}
		// A container would keep the damaged layers alive. The kubelet makes its pod again.
		for _, pod := range pods {
			if slices.ContainsFunc(pod.Containers, func(c cri.Container) bool { return c.Image == name || found && c.Image == image.ID }) {
				if err := in.runtime.RemovePod(ctx, pod.ID); err != nil {
					return err
				}
			}
		}
		if err := in.runtime.RemoveImage(ctx, name); err != nil {
			return err
		}
	}
	return in.store.discard(ctx, images)
}

// Acquit takes images that have since been seen to work off the record of an interrupted Ensure, which may be months old.
// On a node that serves, the next one would otherwise remove them together with their pods.
func Acquit(root layout.Root, images []string) error {
	in := installer{root: root}
	record, err := in.readRecord()
	if err != nil || len(record.Images) == 0 {
		return err
	}
	record.Images = slices.DeleteFunc(record.Images, func(image string) bool { return slices.Contains(images, image) })
	return in.record().Write(record)
}

// AcquitWorking is Acquit for the images that work on this machine.
func AcquitWorking(ctx context.Context, runtime *cri.Client) error {
	working, err := workingImages(ctx, runtime)
	if err != nil {
		return err
	}
	return Acquit("", working)
}

// workingImages lists those of the revisions that have been proven, and of the containers that run.
// This build's own proves nothing by running, since a courier uses none of its files.
func workingImages(ctx context.Context, runtime *cri.Client) (images []string, _ error) {
	for _, name := range component.BootPath() {
		ledger := board.Of("", name).View().Ledger
		for _, revision := range []string{ledger.Proven, ledger.Retired} {
			if pod := (store.Store{}).Pod(store.BootPathKey(name, revision)); pod != nil {
				for _, container := range pod.Spec.Containers {
					images = append(images, container.Image)
				}
			}
		}
	}
	pods, err := runtime.Pods(ctx)
	for _, pod := range pods {
		for _, container := range pod.Containers {
			// The first process of a boot-path container is the host's baton, which runs in a damaged image too.
			if container.Running && container.Image != version.Image() && !component.Name(container.Name).OnBootPath() {
				images = append(images, container.Image)
			}
		}
	}
	return images, err
}
