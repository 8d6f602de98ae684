package nodeimage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/outboundnode"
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

func (in installer) ensure(ctx context.Context, image *Image, upstream []string) (changed bool, err error) {
	return in.durably(ctx,
		func(earlier unsynced) ([]string, error) { return in.missing(ctx, image, upstream, earlier) },
		func(names []string) error { return in.fetch(ctx, image, names) })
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

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
