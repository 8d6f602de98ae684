package selfhost

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/wake"
)

// root is this machine.
const root = layout.Root("")

// step asks the machine what is left to do, so that running it again is always safe.
type step struct {
	title string
	run   func(context.Context) error
}

// operation is what Start, Join, Readdress and Recover share. Each step may rely on what the earlier ones filled in.
type operation struct {
	progress Progress
	timeout  time.Duration
	dryRun   bool
	// touched says that the machine may have been changed.
	touched bool
	// consent, if set, is asked between the first step and the first change.
	consent func() error

	programs nodeimage.Programs
	runtime  *cri.Client
	node     nodestate.Node
	// claimed says that the machine belonged to the cluster before this run.
	claimed bool
	// worked says that it was also a finished node, whose data a reset would destroy.
	worked bool
	want   preflight.Want
	facts  preflight.Facts
	config *rest.Config
	client kubernetes.Interface
	result Result

	// standIns are the temporary contenders that live in this process, until dismiss is called.
	standIns    sync.WaitGroup
	standInLife context.Context
	dismiss     context.CancelFunc
}

// begin takes the machine for one operation, until end is called.
func begin(ctx context.Context, shown Progress, timeout time.Duration, dryRun bool) (o *operation, end func(), err error) {
	if shown == nil {
		shown = progress.New(io.Discard)
	}
	o = &operation{progress: shown, timeout: cmp.Or(timeout, DefaultTimeout), dryRun: dryRun}
	unlock, err := lockMachine(dryRun)
	if err != nil {
		return nil, nil, err
	}
	if o.runtime, err = cri.Dial(layout.RuntimeEndpoint); err != nil {
		unlock()
		return nil, nil, err
	}
	o.standInLife, o.dismiss = context.WithCancel(ctx)
	return o, func() {
		o.dismiss()
		o.standIns.Wait()
		_ = o.runtime.Close()
		unlock()
	}, nil
}

// runSteps runs only the first step in a dry run, so that one must change nothing.
func (o *operation) runSteps(ctx context.Context, steps []step) error {
	for i, step := range steps {
		if i > 0 && o.dryRun {
			o.result.Planned = append(o.result.Planned, step.title)
			continue
		}
		if i == 1 && o.consent != nil {
			if err := o.consent(); err != nil {
				return err
			}
		}
		o.touched = i > 0
		o.progress.Begin(i+1, len(steps), step.title)
		limited, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("gave up after %s", o.timeout))
		err := step.run(limited)
		cancel()
		o.progress.End(err)
		if err != nil {
			return fmt.Errorf("step %d, %q, failed: %w\n%s", i+1, step.title, err, o.aftermath())
		}
		// Later steps may give the node a role that it has yet to take up.
		o.worked = o.worked || o.claimed && o.finished()
	}
	return nil
}

// aftermath says what a failure leaves, and what to do next.
func (o *operation) aftermath() string {
	const again = "Nothing was destroyed. Mend the cause and run the same command again, which goes on from here."
	switch {
	case !o.touched:
		return "Nothing was changed."
	case o.worked:
		return again
	}
	return again + " To begin afresh: bootstrap reset"
}

// await calls look until it names nothing more to wait for, or fails.
func (o *operation) await(ctx context.Context, pace time.Duration, look func() (waitingFor string, err error)) error {
	var last string
	for {
		waitingFor, err := look()
		if ctx.Err() == nil || last == "" {
			if waitingFor == "" || err != nil {
				return err
			}
			last = waitingFor
			o.progress.Detail("waiting for " + firstLine(last))
		}
		if !wake.Pause(ctx, pace) {
			return fmt.Errorf("%w, waiting for %s", context.Cause(ctx), last)
		}
	}
}

func (o *operation) connect(kubeconfig string) (err error) {
	if o.config, err = kube.Config(kubeconfig); err == nil {
		o.client, err = kubernetes.NewForConfig(o.config)
	}
	return err
}

// components returns the part of the boot path that this node runs and cannot boot without.
func (o *operation) components() []component.Name {
	return slices.DeleteFunc(component.BootPath(), func(name component.Name) bool { return name == component.Events || !o.node.Runs(name) })
}

// finished reports whether an earlier run completed the hand-off.
func (o *operation) finished() bool {
	return !slices.ContainsFunc(o.components(), func(name component.Name) bool { return !handedOver(name) })
}

// handedOver reports whether a component has a checkpoint of its own, and so needs no stand-in.
func handedOver(name component.Name) bool { return board.Of(root, name).View().Ledger.Proven != "" }
