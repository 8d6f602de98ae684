package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/defrag"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/turn"
	"keelson.dev/keelson/internal/version"
)

const (
	// defragmentPace is also the time that a member gets to catch up before the next one pauses.
	defragmentPace  = 15 * time.Second
	defragmentLimit = 10 * time.Minute
)

// defragmenter works inside the loop that changes members, when that has nothing to do. So no member comes or goes
// during a pause, and that loop never sees the pause as silence.
type defragmenter struct {
	Members
	main, events *defrag.Cluster
	lookedAt     time.Time
	triedAt      map[uint64]time.Time
	// wasDue holds the members that were worth it at the last look. A burst of writes frees pages that it then uses again.
	wasDue  map[uint64]bool
	trouble complaint
}

func (m Members) defragmenter() *defragmenter {
	return &defragmenter{
		Members: m, triedAt: map[uint64]time.Time{}, wasDue: map[uint64]bool{}, lookedAt: time.Now(), trouble: complaint{what: "not defragmenting"},
		main: defrag.Open(m.Root, component.Controller, component.Etcd), events: defrag.Open(m.Root, component.Controller, component.Events),
	}
}

func (d *defragmenter) close() {
	d.main.Close()
	d.events.Close()
}

// pass defragments at most one member.
func (d *defragmenter) pass(ctx context.Context, seen observation) {
	if time.Since(d.lookedAt) < defragmentPace || seen.ExternalEtcd {
		return
	}
	defer func() { d.lookedAt = time.Now() }()
	_, voters := roster.Endpoints(seen.Servers)
	if !d.treat(ctx, seen, d.main, voters) {
		d.treat(ctx, seen, d.events, roster.EventsEndpoints(seen.Servers))
	}
}

func (d *defragmenter) treat(ctx context.Context, seen observation, c *defrag.Cluster, endpoints []string) (tried bool) {
	members, _ := c.Survey(ctx, endpoints) // with no members, none is due
	m, due := defrag.Next(members, func(id uint64) time.Duration {
		if !d.wasDue[id] {
			return 0
		}
		return time.Since(d.triedAt[id])
	})
	for _, listed := range members {
		d.wasDue[listed.ID] = defrag.Worthwhile(listed.Space, len(members) == 1)
	}
	if !due {
		return false
	}
	if err := d.calm(ctx, seen.nodes[m.Name], seen.Servers); err != nil {
		d.trouble.about(ctx, err)
		return false
	}
	limited, cancel := context.WithTimeout(ctx, defragmentLimit)
	defer cancel()
	began := time.Now()
	err := c.Shrink(limited, members, m)
	if d.trouble.about(ctx, err); errors.Is(err, defrag.ErrSnapshot) {
		return false
	}
	d.triedAt[m.ID] = time.Now()
	if err == nil {
		slog.Info("defragmented", "etcd", c.Name, "member", m.Name, "freed", etcd.MiB(m.Space.Free()), "took", time.Since(began).Round(time.Millisecond))
		return true
	}
	telling, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = notice{ // it is in the log too
		about:  nodeReference(seen.nodes[m.Name]),
		prefix: string(component.Controller), key: fmt.Sprint("defragment ", m.ID), reason: "DefragmentationFailed",
		message: fmt.Sprintf("cannot defragment %s on %s: %v\n  it needs %s of free disk; to try again, run: bootstrap etcd reclaim", c.Name, m.Name, err, etcd.MiB(m.Space.InUse)),
	}.leave(telling, d.Client, time.Now())
	return true
}

// calm returns why the node's member should not pause now. A revision on trial would be blamed for the pause.
func (d *defragmenter) calm(ctx context.Context, node *corev1.Node, servers []roster.Server) error {
	if node == nil {
		return errors.New("the member has no Node")
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeDiskPressure && c.Status != corev1.ConditionFalse
	}) {
		return fmt.Errorf("%s may have no room for the copy", node.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	turns, err := d.Client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, turn.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if record, err := turn.Decode(turns); err != nil {
		return err
	} else if holder := record.Among(servers).Holder; holder != nil {
		return fmt.Errorf("%s is changing hands on %s", holder.Component, holder.Node)
	}
	sets, err := d.Client.AppsV1().DaemonSets(component.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, set := range sets.Items {
		// A parent is ready only while it serves a proven revision. A worker that is off delays nothing.
		name, s := component.Name(set.Name), set.Status
		if name.OnBootPath() && name != component.Checkpointer && name != component.Proxy &&
			(s.ObservedGeneration < set.Generation || s.NumberReady < s.DesiredNumberScheduled || s.UpdatedNumberScheduled < s.DesiredNumberScheduled) {
			return fmt.Errorf("the DaemonSet %s is not ready everywhere", name)
		}
		// The controller is the first to get a new build, and an earlier baton would take the pause for a hang.
		if name.IsEtcd() && !slices.ContainsFunc(set.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && v.HostPath.Path == layout.BatonDir(version.Version)
		}) {
			return fmt.Errorf("%s has the baton of another build", name)
		}
	}
	return nil
}
