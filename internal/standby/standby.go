// Package standby is the general checkpointer. It keeps a static copy of each pod that asks for one,
// and has the kubelet run that copy while the pod itself is not running.
package standby

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/wake"
)

const (
	// look is how often the runtime is asked, and shortestLook how often at most, however busy the API is.
	look         = 2 * time.Second
	shortestLook = 250 * time.Millisecond
	// settle is how long the kubelet gets to restart a parent.
	settle = 3 * time.Second
	// apiPatience covers the renewal of a watch, and an API server's hand-over.
	apiPatience    = 5 * time.Second
	mendInterval   = 30 * time.Second
	requestTimeout = 3 * time.Second
)

// API is what the API last said about the node's pods. podwatch.Watcher implements it.
type API interface {
	Pods() (pods []*corev1.Pod, known bool)
	Sources(*corev1.Pod) (checkpoint.Sources, error)
	// Silence is how long the API has been away, and zero while it is there.
	Silence() time.Duration
}

// Runtime is the part of cri.Client that the loop uses.
type Runtime interface {
	Pods(ctx context.Context) ([]cri.Pod, error)
	Container(ctx context.Context, id string) (cri.ContainerStatus, error)
	HasImage(ctx context.Context, name string) (bool, error)
	ImageFilesystem(ctx context.Context) (string, error)
}

// Config connects a Loop to its node.
type Config struct {
	Node    string
	Store   store.Store
	API     API
	Runtime Runtime
	// Changed is set whenever the API has news.
	Changed wake.Signal
	// Warn leaves an Event on a pod.
	Warn func(ctx context.Context, pod *corev1.Pod, reason, message string) error
	// SyncFilesystem flushes the file system that holds a directory of the host.
	SyncFilesystem func(dir string) error
	// GracePeriod is how long a checkpoint outlives its parent.
	GracePeriod time.Duration
	// Standalone is true on a cluster that Keelson did not build, where the checkpointer has to keep itself.
	Standalone bool
}

// Counts says how many pods are in each condition.
type Counts struct {
	// Inactive and Active count checkpoints, but not the checkpointer's own: that it is active is no news.
	Inactive, Active int
	// Refused counts pods that cannot have one, and Stale those whose checkpoint cannot be refreshed.
	Refused, Stale int
}

// Loop keeps one node's general checkpoints.
type Loop struct {
	Config
	entries map[store.Key]*entry
	counts  atomic.Pointer[Counts]

	// heard is true once the API has listed the node's pods, and checkpointers are those of them that run this program.
	heard         bool
	checkpointers []*corev1.Pod
	// uninstalled means that this process is a checkpoint that has removed itself, and is waiting to be stopped.
	uninstalled bool
	// imagesSynced lasts for one pass, so that many new checkpoints share one sync.
	imagesSynced bool
	warnAfter    time.Time
}

// New returns a loop. It touches no file.
func New(config Config) *Loop {
	l := &Loop{Config: config}
	l.counts.Store(&Counts{})
	return l
}

// Counts returns the result of the last pass. Any goroutine may call it.
func (l *Loop) Counts() Counts { return *l.counts.Load() }

// Run keeps the checkpoints until ctx ends. With none to keep it only waits for the API.
func (l *Loop) Run(ctx context.Context) {
	var trouble daemon.Trouble
	for news := true; wake.Pause(ctx, shortestLook); {
		err := l.pass(ctx, time.Now(), news)
		if trouble.IsNew(ctx, err) {
			slog.Error("cannot keep every checkpoint", "error", err)
		}
		var tick <-chan time.Time
		if len(l.entries) > 0 || err != nil {
			tick = time.After(look - shortestLook)
		}
		select {
		case <-ctx.Done():
		case <-l.Changed:
			news = true
		case <-tick:
			news = err != nil
		}
	}
}

func (l *Loop) pass(ctx context.Context, now time.Time, news bool) error {
	if l.entries == nil {
		if err := l.load(); err != nil {
			return err
		}
	}
	// Read first, so that the pods are no older than the claim that they are current.
	silence := l.API.Silence()
	if news {
		l.hear()
	}
	if l.uninstalled {
		return nil
	}
	sightings, err := l.lookAtRuntime(ctx)
	l.imagesSynced = false
	for key, e := range l.entries {
		observed, observeErr := l.observe(ctx, now, key, e, sightings, silence)
		next := Next(observed)
		if observed.Self && e.state != Absent && next == Absent && len(l.checkpointers) == 0 {
			return l.uninstall(key)
		}
		err = errors.Join(err, observeErr, l.apply(ctx, now, key, e, next))
		if e.state == Absent && e.parent.pod == nil {
			delete(l.entries, key)
		}
	}
	l.count()
	if silence == 0 {
		err = errors.Join(err, l.warn(ctx, now))
	}
	return err
}

// hear brings each entry's parent up to date.
func (l *Loop) hear() {
	pods, known := l.API.Pods()
	if !known {
		return
	}
	l.heard, l.checkpointers = true, nil
	asking := map[store.Key]*corev1.Pod{}
	for _, pod := range pods {
		if l.Standalone && isCheckpointer(pod) && wordOn(pod) != Gone {
			l.checkpointers, l.uninstalled = append(l.checkpointers, pod), false
		}
		if key := keyOf(pod); Asks(pod, l.Standalone) {
			asking[key] = pod
			if l.entries[key] == nil {
				l.entries[key] = &entry{}
			}
		}
	}
	for key, e := range l.entries {
		if pod := asking[key]; pod != nil {
			e.parent = convert(e.parent, pod, l.API)
		} else {
			e.parent = parent{}
		}
	}
}

// lookAtRuntime returns nil if the runtime did not answer, or if nothing depends on its answer.
func (l *Loop) lookAtRuntime(ctx context.Context) (map[store.Key]sighting, error) {
	needed := false
	for _, e := range l.entries {
		needed = needed || e.state != Absent || e.parent.made != nil && wordOn(e.parent.pod) == Wanted
	}
	if !needed {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sandboxes, err := l.Runtime.Pods(ctx)
	if err != nil {
		return nil, err
	}
	return sight(sandboxes, l.Node), nil
}

// uninstall leaves nothing behind that no checkpointer would be there to delete. Its own checkpoint goes last.
func (l *Loop) uninstall(self store.Key) error {
	slog.Info("the checkpointer was deleted; removing every checkpoint")
	for key, e := range l.entries {
		if key != self && e.state != Absent {
			if err := l.Store.Remove(key); err != nil {
				return err
			}
			*e = entry{parent: e.parent}
		}
	}
	if err := l.Store.Remove(self); err != nil {
		return err
	}
	clear(l.entries)
	l.uninstalled = true
	l.count()
	return nil
}

func (l *Loop) count() {
	var counts Counts
	for _, e := range l.entries {
		switch {
		case l.Standalone && isCheckpointer(e.pod):
		case e.state == Inactive:
			counts.Inactive++
		case e.state == Active:
			counts.Active++
		}
		if e.obstacle() != nil && e.state == Absent {
			counts.Refused++
		} else if e.obstacle() != nil {
			counts.Stale++
		}
	}
	l.counts.Store(&counts)
}
