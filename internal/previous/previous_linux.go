// Package previous takes one component on this node back to its earlier revision. It needs neither the API
// nor the checkpointer.
package previous

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/wake"
)

const pace = 100 * time.Millisecond

// Recovery is the way back for one component.
type Recovery struct {
	Root      layout.Root
	Component component.Name
	HasImage  func(ctx context.Context, image string) (bool, error)
	// Progress is told what is being waited for.
	Progress func(waitingFor string)
}

// Swap names the two revisions.
type Swap struct {
	Component component.Name `json:"component"`
	Withdrawn string         `json:"withdrawn"`
	Restored  string         `json:"restored"`
}

// target returns the ledger to arrive at. Repeating the command must not withdraw what it restored.
func target(ledger baton.Ledger) baton.Ledger {
	if f := ledger.Failure; f != nil && f.Pod == "" && f.Revision == ledger.Retired {
		return ledger
	}
	return checkpoint.Withdraw(ledger)
}

// Check says what Run would do, or why it would refuse. It changes nothing.
func (r Recovery) Check(ctx context.Context) (Swap, error) {
	view, shelf := board.Of(r.Root, r.Component).View(), store.Store{Root: r.Root}
	ledger := target(view.Ledger)
	swap := Swap{Component: r.Component, Withdrawn: ledger.Retired, Restored: ledger.Proven}
	if view.LedgerLost || swap.Restored == "" {
		return swap, fmt.Errorf("this node has no earlier revision of %s\n  see what it has: bootstrap status --local", r.Component)
	}
	earlier, err := shelf.Load(store.BootPathKey(r.Component, swap.Restored))
	if err != nil {
		return swap, fmt.Errorf("the checkpoint of revision %s cannot be used: %w", swap.Restored, err)
	}
	pod, err := earlier.Pod()
	if err != nil {
		return swap, err
	}
	switch later := shelf.Pod(store.BootPathKey(r.Component, swap.Withdrawn)); {
	case later == nil:
		return swap, fmt.Errorf("the checkpoint of revision %s cannot be read, so it is unknown whether %s is of the same minor version", swap.Withdrawn, swap.Restored)
	case !checkpoint.SameMinor(r.Component, later, pod):
		return swap, fmt.Errorf("revision %s is of another minor version than %s, and might not understand the data that has been written since", swap.Restored, swap.Withdrawn)
	case r.Component == component.APIServer && checkpoint.UsesExternalEtcd(later) && !checkpoint.UsesExternalEtcd(pod):
		return swap, fmt.Errorf("revision %s is from before the move to an external etcd, and its members are gone\n  if the API is down, look at the external etcd", swap.Restored)
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if present, err := r.HasImage(ctx, container.Image); err != nil {
			return swap, fmt.Errorf("cannot tell whether the image %s is here: %w\n  run: systemctl start containerd", container.Image, err)
		} else if !present {
			return swap, fmt.Errorf("revision %s needs the image %s, which is no longer on this node\n  run: ctr -n k8s.io images pull %[2]s", swap.Restored, container.Image)
		}
	}
	return swap, nil
}

// Run makes the swap that Check returned, and waits until the earlier revision serves.
func (r Recovery) Run(ctx context.Context, swap Swap) error {
	if err := r.withdraw(ctx, swap); err != nil {
		return err
	}
	// Not for the withdrawn checkpoint to go: a kubelet with no API never stops it. It just no longer contends.
	return r.await(ctx, func(view baton.View) string {
		holder, mine := view.Holder(), view.Find(baton.Checkpoint, swap.Restored)
		switch {
		case holder.Phase == baton.Ready && holder.Revision == swap.Restored:
			return ""
		case mine.WaitingFor != "":
			return "revision " + swap.Restored + ", which waits for " + mine.WaitingFor
		case mine.Last != nil && mine.Last.Failed:
			return "revision " + swap.Restored + ", whose program last " + mine.Last.Reason
		}
		return "revision " + swap.Restored + " to take the baton and become ready"
	})
}

// withdraw holds the board throughout, or a running checkpointer would shelve the earlier checkpoint again.
func (r Recovery) withdraw(ctx context.Context, swap Swap) error {
	b, shelf := board.Of(r.Root, r.Component), store.Store{Root: r.Root}
	done, err := b.Edit()
	if err != nil {
		return err
	}
	defer done()
	if now, err := r.Check(ctx); err != nil {
		return err
	} else if now != swap {
		return errors.New("the proven revision has just changed, so nothing was done\n  look again: bootstrap status --local")
	}
	ledger := b.View().Ledger
	earlier, err := shelf.Load(store.BootPathKey(r.Component, swap.Restored))
	if err != nil {
		return err
	}
	// Whatever serves goes on serving until the earlier checkpoint has shown that it can start.
	if err = shelf.Install(earlier, true); err == nil {
		err = r.await(ctx, func(view baton.View) string {
			if view.StandsBy(swap.Restored) {
				return ""
			}
			return "the kubelet to start " + earlier.Name
		})
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w\n  nothing was withdrawn; the kubelet says why in: journalctl -u kubelet", err), shelf.Follow(r.Component, ledger))
	}
	ledger = target(ledger)
	if err := b.SetLedger(ledger); err != nil {
		return err
	}
	return errors.Join(b.Revoke(), shelf.Follow(r.Component, ledger))
}

func (r Recovery) await(ctx context.Context, waitingFor func(baton.View) string) error {
	for last := ""; ; {
		what := waitingFor(board.Of(r.Root, r.Component).View())
		if what == "" {
			return nil
		}
		if what != last {
			r.Progress(what)
		}
		if last = what; !wake.Pause(ctx, pace) {
			return fmt.Errorf("gave up waiting for %s: %w", what, ctx.Err())
		}
	}
}
