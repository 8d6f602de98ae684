//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/e2e/lab/internal/cache"
	"keelson.dev/keelson/e2e/lab/internal/upstream"
)

// A new disk already has its images unpacked, yet takes no time to make: in
// containerd's store each blob and snapshot is a link into one of these
// directories, which every host shares with the cache, read-only.
const (
	sharedImages    = "/usr/lib/lab/images"
	sharedSnapshots = "/usr/lib/lab/snapshots"
)

// Build fills the cache with what Up would need for these options, and starts nothing that lasts.
func Build(ctx context.Context, o Options) error {
	_, err := build(ctx, o)
	return err
}

func build(ctx context.Context, o Options) (setup, error) {
	if err := Check(); err != nil {
		return setup{}, err
	}
	c, err := openCache(o)
	if err != nil {
		return setup{}, err
	}
	tools, err := upstream.FindTools()
	if err != nil {
		return setup{}, err
	}
	var s setup
	if s.Upstream, err = upstream.Build(ctx, c, tools, o.Kubernetes); err != nil {
		return s, err
	}
	if o.UpgradeTo != "" {
		if s.Next, err = upstream.BuildNext(ctx, c, tools, o.UpgradeTo); err != nil {
			return s, err
		}
	}
	if o.Conformance {
		if s.Conformance, err = upstream.BuildConformance(ctx, c, tools); err != nil {
			return s, err
		}
	}
	if s.Seed, err = c.Get(ctx, blankSeed(ctx, s.Upstream)); err != nil || o.NoImages {
		return s, err
	}
	s.Seed, err = c.Get(ctx, loadedSeed(ctx, s))
	return s, err
}

func openCache(o Options) (cache.Cache, error) {
	dir := cmp.Or(o.Cache, os.Getenv("KEELSON_LAB_CACHE"))
	if dir == "" {
		home, err := os.UserCacheDir()
		if err != nil {
			return cache.Cache{}, fmt.Errorf("%w\n  name a cache directory with KEELSON_LAB_CACHE", err)
		}
		dir = filepath.Join(home, "keelson-lab")
	}
	dir, err := filepath.Abs(dir)
	if err == nil && strings.ContainsAny(dir, `:,\`) {
		err = fmt.Errorf("an overlay cannot use the cache %q: its name has a colon, comma or backslash\n  name another with KEELSON_LAB_CACHE", dir)
	}
	return cache.Cache{Dir: dir, Progress: cmp.Or(o.Progress, io.Discard)}, err
}

// blankSeed builds the content of a disk with no images.
func blankSeed(ctx context.Context, set upstream.Set) cache.Part {
	dirs := []string{"snapshots", "disk/work", "disk/upper/etc/kubernetes/manifests", "disk/var/log/journal"}
	return cache.Part{
		Name:   "blank-disk",
		Inputs: append([]string{filepath.Base(set.Debian)}, dirs...),
		Build: func(dir string) error {
			for _, name := range dirs {
				if err := os.MkdirAll(filepath.Join(dir, name), 0o755); err != nil {
					return err
				}
			}
			return copyTree(ctx, filepath.Join(set.Debian, "var"), filepath.Join(dir, "disk"))
		},
	}
}

// loadedSeed builds the content of a disk with images, by having a real host import them.
func loadedSeed(ctx context.Context, blank setup) cache.Part {
	return cache.Part{
		Name:   "loaded-disk",
		Inputs: []string{filepath.Base(blank.Seed), filepath.Base(blank.Upstream.Packages), filepath.Base(blank.Upstream.Images)},
		Build: func(dir string) (err error) {
			l := &Lab{name: fmt.Sprintf("build-%d", os.Getpid()), setup: blank}
			l.setup.Hosts = 1
			if err := l.up(ctx, Options{}); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, l.Down(ctx)) }()
			if err := copyTree(ctx, blank.Seed+"/.", dir); err != nil {
				return err
			}
			return importImages(ctx, l.Host("n1"), dir)
		},
	}
}

// importScript leaves containerd's store in /var/lib/containerd, with the unpacked layers moved to /var/tmp/snapshots.
const importScript = `
tar -C "$1" -c . | ctr -n k8s.io images import --local -
systemctl restart containerd # its CRI plug-in now labels the images, and not in every host's first boot
systemctl stop containerd
mkdir /var/tmp/snapshots
cd /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots
for id in *; do mv "$id/fs" "/var/tmp/snapshots/$id"; ln -s "$2/$id" "$id/fs"; done
cd /var/lib/containerd/io.containerd.content.v1.content/blobs/sha256
for blob in *; do if [ -e "$1/blobs/sha256/$blob" ]; then ln -sf "$1/blobs/sha256/$blob" "$blob"; fi; done
rm -rf /var/lib/containerd/io.containerd.grpc.v1.introspection # holds this host's identity
`

func importImages(ctx context.Context, h *Host, seed string) error {
	if _, err := h.Run(ctx, "sh", "-euc", importScript, "import", sharedImages, sharedSnapshots); err != nil {
		return err
	}
	init, err := h.init()
	if err != nil {
		return err
	}
	if err := copyTree(ctx, init.Path("root/var/tmp/snapshots"), seed); err != nil {
		return err
	}
	return copyTree(ctx, init.Path("root/var/lib/containerd"), filepath.Join(seed, "disk/var/lib"))
}

// copyTree keeps owners and file capabilities, as os.CopyFS does not.
func copyTree(ctx context.Context, from, into string) error {
	if out, err := exec.CommandContext(ctx, "cp", "-a", from, into).CombinedOutput(); err != nil {
		return fmt.Errorf("copying %s: %w\n  %s", from, err, out)
	}
	return nil
}
