package selfhost

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/render"
)

// root is this machine.
const root = layout.Root("")

// step asks the machine what is left to do, so that running it again is always safe.
type step struct {
	title string
	run   func(context.Context) error
}

// starter is one run of Start. Each step may rely on what the earlier ones filled in.
type starter struct {
	Options
	assets   *render.Assets
	objects  []manifest.Object
	programs nodeimage.Programs
	runtime  *cri.Client
	node     nodestate.Node
	want     preflight.Want
	facts    preflight.Facts
	config   *rest.Config
	client   kubernetes.Interface
	result   Result

	// standIns are the temporary contenders that live in this process, until dismiss is called.
	standIns    sync.WaitGroup
	standInLife context.Context
	dismiss     context.CancelFunc
}

// Start makes this machine the first master of the cluster in the asset directory. It returns nil only when
// every DaemonSet's pod serves and every checkpoint is proven and standing by. It destroys nothing, and a run
// that failed or was cut short is finished by another.
//
// The checkpointer, baton, proxy and bootstrap programs must be installed beside the running one.
func Start(ctx context.Context, options Options) (Result, error) {
	s := &starter{Options: options}
	s.Timeout = cmp.Or(s.Timeout, DefaultTimeout)
	if s.Progress == nil {
		s.Progress = progress.New(io.Discard)
	}
	var err error
	if s.assets, err = render.Open(s.AssetDir); err != nil {
		return Result{}, &InputError{err}
	}
	if s.runtime, err = cri.Dial(layout.RuntimeEndpoint); err != nil {
		return Result{}, err
	}
	defer func() { _ = s.runtime.Close() }()
	unlock, err := lockMachine(s.DryRun)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	defer s.standIns.Wait()
	s.standInLife, s.dismiss = context.WithCancel(ctx)
	defer s.dismiss()

	err = s.runSteps(ctx, []step{
		{"Check the host", s.check},
		{"Load the images", s.loadImages},
		{"Install the node's keys and settings", s.install},
		{"Open the embedded etcd", s.openEtcd},
		{"Start the temporary control plane", s.startTemporary},
		{"Apply the manifests", s.applyManifests},
		{"Hand over to the DaemonSets", s.handOver},
		{"Remove the temporary control plane", s.removeTemporary},
		{"Verify the cluster", s.verify},
	})
	return s.result, err
}

// InputError means that the options or the asset directory are at fault.
type InputError struct{ error }

func (e *InputError) Unwrap() error { return e.error }

func (s *starter) runSteps(ctx context.Context, steps []step) error {
	for i, step := range steps {
		if i > 0 && s.DryRun {
			s.result.Planned = append(s.result.Planned, step.title)
			continue
		}
		s.Progress.Begin(i+1, len(steps), step.title)
		limited, cancel := context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("gave up after %s", s.Timeout))
		err := step.run(limited)
		cancel()
		s.Progress.End(err)
		if err != nil {
			outcome := "Nothing was destroyed. Mend the cause and run the same command again, which goes on from here. To begin afresh: bootstrap reset"
			if i == 0 {
				outcome = "Nothing was changed."
			}
			return fmt.Errorf("step %d, %q, failed: %w\n%s", i+1, step.title, err, outcome)
		}
	}
	return nil
}

// await calls look until it names nothing more to wait for, or fails.
func (s *starter) await(ctx context.Context, pace time.Duration, look func() (waitingFor string, err error)) error {
	var last string
	for {
		waitingFor, err := look()
		if ctx.Err() == nil || last == "" {
			if waitingFor == "" || err != nil {
				return err
			}
			last = waitingFor
			s.Progress.Detail("waiting for " + firstLine(last))
		}
		if !wake.Pause(ctx, pace) {
			return fmt.Errorf("%w, waiting for %s", context.Cause(ctx), last)
		}
	}
}

// components returns the boot path of this cluster, which has no etcd when that is external.
func (s *starter) components() []component.Name {
	var names []component.Name
	for _, name := range component.BootPath() {
		if name != component.Etcd || s.node.Etcd != nil {
			names = append(names, name)
		}
	}
	return names
}

// handedOver reports whether a component has a checkpoint of its own, and so needs no stand-in.
func handedOver(name component.Name) bool { return board.Of(root, name).View().Ledger.Proven != "" }
