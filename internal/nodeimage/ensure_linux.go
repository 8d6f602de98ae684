package nodeimage

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/outboundnode"
)

type installer struct {
	root     layout.Root
	runtime  imageRuntime
	store    imageStore
	boot     string
	sandbox  string
	mirror   string
	sync     func(path string) error
	progress func(string)
}

// Ensure makes the runtime hold the upstream images, the sandbox image and the programs' node image, all on disk.
// mirror is images.registry, which may have the sandbox image. progress, which may be nil, is called by one goroutine at a time.
func Ensure(ctx context.Context, client *cri.Client, programs Programs, upstreamImages []string, mirror string, progress func(string)) (changed bool, err error) {
	image, err := Assemble(programs)
	if err != nil {
		return false, err
	}
	return ensure(ctx, client, image, upstreamImages, mirror, progress)
}

// Pull is Ensure for a node that has its node image.
func Pull(ctx context.Context, client *cri.Client, images []string) error {
	_, err := ensure(ctx, client, nil, images, "", nil)
	return err
}

// Install gives a running node this build from the programs in dir, and some more images. baton comes last, so whoever
// finds it knows that the rest was on disk.
func Install(ctx context.Context, client *cri.Client, dir string, images []string) error {
	programs := Programs{Dir: dir}
	if problems := programs.problems(runtime.GOARCH); len(problems) > 0 {
		return fmt.Errorf("the programs are not those of Keelson %s\n  %s", programs.version(), strings.Join(problems, "\n  "))
	}
	if _, err := Ensure(ctx, client, programs, images, "", nil); err != nil {
		return err
	}
	return InstallBaton("", programs)
}

// ensure takes a nil image for none.
func ensure(ctx context.Context, client *cri.Client, image *Image, upstreamImages []string, mirror string, progress func(string)) (changed bool, err error) {
	in, err := newInstaller(ctx, client, mirror, progress)
	if err != nil {
		return false, err
	}
	return in.ensure(ctx, image, append([]string{in.sandbox}, upstreamImages...))
}

func newInstaller(ctx context.Context, client *cri.Client, mirror string, progress func(string)) (installer, error) {
	boot, err := host.BootID()
	if err != nil {
		return installer{}, err
	}
	sandbox, err := SandboxImage(ctx, client)
	if err != nil {
		return installer{}, err
	}
	// A node that has its images needs no credentials, and a pull that lacks them says so itself.
	settings, _ := outboundnode.Installed("")
	var mutex sync.Mutex
	return installer{
		runtime: loggedIn{client, settings}, store: ctr(client.Endpoint()), boot: boot, sandbox: sandbox, mirror: mirror, sync: host.SyncFilesystem,
		progress: func(message string) {
			mutex.Lock()
			defer mutex.Unlock()
			if progress != nil {
				progress(message)
			}
		},
	}, nil
}

func (in installer) ensure(ctx context.Context, image *Image, upstream []string) (changed bool, err error) {
	return in.durably(ctx,
		func(earlier unsynced) ([]string, error) { return in.missing(ctx, image, upstream, earlier) },
		func(names []string) error { return in.fetch(ctx, image, names) })
}

// missing lists what must be fetched, and pins a node image that is already there.
func (in installer) missing(ctx context.Context, image *Image, upstream []string, earlier unsynced) ([]string, error) {
	var fetch []string
	for _, name := range distinct(upstream) {
		if name == "" || name == image.Name() {
			continue
		}
		_, found, err := in.runtime.Image(ctx, name)
		if err != nil {
			return nil, err
		}
		if !found {
			fetch = append(fetch, name)
		}
	}
	if image == nil {
		return fetch, nil
	}
	found, _, err := in.runtime.Image(ctx, image.Name())
	switch {
	case err != nil:
		return nil, err
	// An import names the image before it unpacks it, so an interrupted one is repeated.
	case found.ID != image.ID() || slices.Contains(earlier.Images, image.Name()):
		return append(fetch, image.Name()), nil
	case !found.Pinned:
		return fetch, in.store.pin(ctx, image.Name())
	}
	return fetch, nil
}

// fetch lets every pull run to its end, so that one run names all the images that cannot be had.
func (in installer) fetch(ctx context.Context, image *Image, images []string) error {
	errs := make([]error, len(images))
	var group sync.WaitGroup
	for i, name := range images {
		group.Go(func() {
			if name == image.Name() {
				errs[i] = in.load(ctx, image)
				return
			}
			in.progress("pulling " + name)
			if err := in.pull(ctx, name); err != nil {
				errs[i] = fmt.Errorf("cannot %w\n  let containerd reach that registry, %s, or load the image: bootstrap images load FILE", err, in.mirrorAdvice(name))
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func (in installer) load(ctx context.Context, image Loadable) error {
	in.progress("loading " + image.Name())
	err := load(ctx, in.runtime, in.store, image)
	if err != nil {
		// It may be named and not unpacked, which the next run would take for present.
		_ = in.runtime.RemoveImage(ctx, image.Name())
	}
	return err
}

func (in installer) mirrorAdvice(name string) string {
	if in.mirror != "" {
		return "check images.credentials, images.ca and httpProxy, fill the mirror with bootstrap images push"
	}
	if name != in.sandbox {
		return "name a mirror in images.registry"
	}
	return "name a mirror's copy in /etc/containerd/config.toml and restart containerd\n" +
		`  (containerd 2: sandbox = "IMAGE" in [plugins."io.containerd.cri.v1.images".pinned_images];` + "\n" +
		`  containerd 1: sandbox_image = "IMAGE" in [plugins."io.containerd.grpc.v1.cri"])`
}

// keepSandbox pins the sandbox image, which containerd may not do for one that was loaded by hand, and records its name.
func (in installer) keepSandbox(ctx context.Context) error {
	if in.sandbox == "" {
		return nil
	}
	image, found, err := in.runtime.Image(ctx, in.sandbox)
	if err != nil || !found {
		return err
	}
	if !image.Pinned {
		// ctr knows only full names, and the configuration may have a short one.
		name := in.sandbox
		if len(image.Tags) > 0 && !slices.Contains(image.Tags, name) {
			name = image.Tags[0]
		}
		if err := in.store.pin(ctx, name); err != nil {
			return err
		}
	}
	return nodestate.SandboxImageFile(in.root).Write(in.sandbox)
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
