package nodeimage

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/wake"
)

// Loadable is an image that can be imported.
type Loadable interface {
	// Name is a full one, and ID the digest by which a CRI runtime identifies the image.
	Name() string
	ID() string
	// WriteArchive writes it as a tar file of the OCI layout.
	WriteArchive(io.Writer) error
}

// imageRuntime is the part of cri.Client that this package uses.
type imageRuntime interface {
	Image(ctx context.Context, name string) (cri.Image, bool, error)
	Pull(ctx context.Context, name string) error
	RemoveImage(ctx context.Context, name string) error
	ImageFilesystem(ctx context.Context) (string, error)
	Pods(ctx context.Context) ([]cri.Pod, error)
	RemovePod(ctx context.Context, id string) error
}

// imageStore is what ctr adds to it.
type imageStore interface {
	importImage(ctx context.Context, image Loadable, snapshotter string) error
	tag(ctx context.Context, source, name string) error
	pin(ctx context.Context, name string) error
	discard(ctx context.Context, images []string) error
}

func load(ctx context.Context, runtime imageRuntime, store imageStore, image Loadable) error {
	dir, err := runtime.ImageFilesystem(ctx)
	if err != nil {
		return err
	}
	// containerd names the directory after the snapshotter that pods use.
	_, snapshotter, _ := strings.Cut(dir, "io.containerd.snapshotter.v1.")
	if err := store.importImage(ctx, image, snapshotter); err != nil {
		return fmt.Errorf("cannot load %s: %w", image.Name(), err)
	}
	if err := awaitListed(ctx, runtime, image.Name(), image.ID()); err != nil {
		return err
	}
	return store.pin(ctx, image.Name())
}

// awaitListed must come before a pin: CRI learns of a new name by an event, and then rewrites its labels.
func awaitListed(ctx context.Context, runtime imageRuntime, name, id string) error {
	wait, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		if found, _, err := runtime.Image(wait, name); err == nil && found.ID == id {
			return nil
		}
		if !wake.Pause(wait, 20*time.Millisecond) {
			return fmt.Errorf("waiting for containerd to list %s after its import: %w", name, wait.Err())
		}
	}
}
