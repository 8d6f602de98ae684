package standby

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/store"
)

// entry is what the loop remembers about one name. It has a checkpoint, a parent, or both.
type entry struct {
	state State
	// held is the checkpoint on disk and pod its manifest. Both are nil if there is none that can be read.
	held *checkpoint.Checkpoint
	pod  *corev1.Pod
	// mendAt is when the files are next compared with held.
	mendAt time.Time

	parent                  parent
	nameTaken               bool
	goneSince, stoppedSince time.Time
	turn                    turn
	warned                  string
}

func (e *entry) hold(c *checkpoint.Checkpoint) error {
	pod, err := c.Pod()
	if err == nil {
		e.held, e.pod, e.mendAt = c, pod, time.Time{}
	}
	return err
}

// obstacle says why a parent that is meant to run cannot be copied.
func (e *entry) obstacle() error {
	switch word := wordOn(e.parent.pod); {
	case word == Gone || word == Finished:
		return nil
	case e.parent.obstacle == nil && e.nameTaken:
		return errors.New("a static pod on this node already has its name")
	}
	return e.parent.obstacle
}

// lasted keeps in since when a condition began to hold, and reports whether it has held for d.
func lasted(since *time.Time, holds bool, now time.Time, d time.Duration) bool {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = now
	}
	return holds && now.Sub(*since) >= d
}

func (l *Loop) observe(ctx context.Context, now time.Time, key store.Key, e *entry, sightings map[store.Key]sighting, silence time.Duration) (Observed, error) {
	seen := sightings[key]
	e.nameTaken = seen.nameTaken
	o := Observed{
		State:     e.state,
		Reachable: l.heard && silence < apiPatience,
		Copyable:  e.parent.made != nil && !e.nameTaken,
		Self:      l.Standalone && (isCheckpointer(e.pod) || isCheckpointer(e.parent.pod)),
	}
	if l.heard {
		o.API = wordOn(e.parent.pod)
	}
	o.GraceOver = lasted(&e.goneSince, o.API == Gone, now, l.GracePeriod) && silence == 0 && (!o.Self || !l.awaitsSuccessor())

	stopped := lasted(&e.stoppedSince, sightings != nil && !seen.running, now, settle)
	if sightings == nil {
		return o, nil
	}
	o.Turn = e.pod != nil && e.pod.Spec.HostNetwork && e.turn.owed(now, seen, o.Reachable)
	if seen.running {
		o.Parent = Running
		return o, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch completed, err := l.completed(ctx, e.pod, seen.newest); {
	case err != nil:
		return o, err
	case completed:
		o.Parent = Completed
	case stopped:
		o.Parent = Stopped
	default:
		o.Parent = Pausing
	}
	return o, nil
}

// awaitsSuccessor reports whether a new checkpointer has yet to run, as after a change to a bad image.
func (l *Loop) awaitsSuccessor() bool {
	return slices.ContainsFunc(l.checkpointers, func(pod *corev1.Pod) bool {
		e := l.entries[keyOf(pod)]
		return e != nil && e.parent.pod != nil && e.state == Absent
	})
}

// apply puts a checkpoint into a state, with its parent's latest contents.
func (l *Loop) apply(ctx context.Context, now time.Time, key store.Key, e *entry, next State) error {
	var err error
	was := e.state
	switch {
	case next != Absent:
		// A checkpoint that cannot be refreshed is still activated and mended.
		err = errors.Join(l.refresh(ctx, e), l.install(now, e, next))
	case was != Absent:
		if err = l.Store.Remove(key); err == nil {
			*e = entry{parent: e.parent}
		}
	}
	if e.state != was {
		slog.Info("checkpoint is "+e.state.String(), "namespace", key.Namespace, "pod", key.Name, "was", was)
	}
	if err != nil {
		return fmt.Errorf("%s/%s: %w", key.Namespace, key.Name, err)
	}
	return nil
}

// refresh takes over what the parent would give now. A new pod of the same name has to run first.
func (l *Loop) refresh(ctx context.Context, e *entry) error {
	made := e.parent.made
	if made == nil || made == e.held || e.nameTaken || wordOn(e.parent.pod) != Wanted {
		return nil
	}
	if reflect.DeepEqual(made, e.held) {
		e.held = made
		return nil
	}
	if e.pod == nil || !slices.Equal(checkpoint.Images(e.pod), checkpoint.Images(e.parent.pod)) {
		if err := l.secureImages(ctx, e.parent.pod); err != nil {
			return err
		}
	}
	return e.hold(made)
}

func (l *Loop) install(now time.Time, e *entry, next State) error {
	if e.held == nil || next == e.state && now.Before(e.mendAt) {
		return nil
	}
	if err := l.Store.Save(*e.held); err != nil {
		return err
	}
	// From here on there are secrets on disk, to be deleted even if the rest fails.
	e.state, e.mendAt = max(e.state, Inactive), time.Time{}
	if err := l.Store.Install(*e.held, next == Active); err != nil {
		return err
	}
	e.state, e.mendAt = next, now.Add(mendInterval)
	return nil
}
