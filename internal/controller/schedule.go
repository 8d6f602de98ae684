package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/snapshotstore"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/render"
)

const (
	snapshotLimit = time.Hour
	// A failure is tried again after as long as failures have lasted, within these bounds.
	// The longer is also how often the destination is looked at while nothing is due.
	soonestLook, latestLook = 5 * time.Second, 5 * time.Minute
	// applyLimit is how long new settings wait for apply to store the configuration that has them.
	applyLimit = 2 * time.Minute
)

// errNotApplied is neither a success nor a failure of the schedule.
var errNotApplied = errors.New("the stored configuration does not have these settings yet")

// archivist takes the scheduled snapshots. It learns what is due from the destination, so nothing is lost with it.
type archivist struct {
	root   layout.Root
	client kubernetes.Interface
	node   taker
	name   string
	now    func() time.Time

	began  time.Time
	record *snapshotplan.Record
	// unpruned is why retention failed after the last snapshot.
	unpruned error
}

// keepSnapshots returns when ctx ends, or at once if the pod has no settings for snapshots. It is called twice:
// by every copy for a directory, and by the leader for a bucket.
func (p *process) keepSnapshots(ctx context.Context, client kubernetes.Interface, asLeader bool) {
	if _, err := os.Stat(p.root.Path(snapshotplan.SettingsDir)); err != nil {
		return
	}
	a := &archivist{root: p.root, client: client, node: snapshot.Node{Root: p.root, As: component.Controller}, now: time.Now, began: time.Now()}
	trouble := complaint{what: "cannot keep the schedule of snapshots"}
	for pause := time.Duration(0); wake.Pause(ctx, pause); {
		pause = soonestLook
		settings, err := readSnapshotSettings(p.root)
		if err == nil && (settings.Schedule == "" || settings.OnMasters() == asLeader) {
			pause = latestLook
			continue
		}
		var node nodestate.Node
		if err == nil {
			node, err = nodestate.NodeFile(p.root).Read()
		}
		if a.name = node.Name; err == nil {
			pause, err = a.pass(ctx, settings)
		}
		trouble.about(ctx, err)
	}
}

// pass says when to look again. It returns only the errors that it could not report.
func (a *archivist) pass(ctx context.Context, settings snapshotplan.Settings) (time.Duration, error) {
	if err := a.recall(ctx, settings); err != nil {
		return soonestLook, err
	}
	working, cancel := context.WithTimeout(ctx, snapshotLimit)
	defer cancel()
	next, err := a.attend(working, settings)
	if ctx.Err() != nil {
		return soonestLook, nil
	}
	pause := min(max(next.Sub(a.now()), time.Second), latestLook)
	switch {
	case errors.Is(err, errNotApplied):
	case err != nil:
		a.fail(ctx, settings, err)
		pause = min(max(a.now().Sub(a.record.Failure.Since), soonestLook), latestLook)
	case a.unpruned != nil:
		a.fail(ctx, settings, a.unpruned)
	default:
		a.record.Failure = nil
	}
	reporting, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := snapshotstore.Report(reporting, a.client, settings.ScheduleKey(a.name), *a.record); err != nil {
		return min(pause, callTimeout), err
	}
	return pause, nil
}

func (a *archivist) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := present(a.client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{}))
	if found == nil {
		found = &corev1.ConfigMap{}
	}
	return found, err
}

// recall takes over the last record, so that status keeps the last snapshot's age while the destination is down.
func (a *archivist) recall(ctx context.Context, settings snapshotplan.Settings) error {
	if a.record != nil && a.record.Destination == settings.Destination {
		return nil
	}
	report, err := a.configMap(ctx, snapshotplan.ReportName)
	if err != nil {
		return err
	}
	record, _ := snapshotplan.Decode[snapshotplan.Record](report.Data[settings.ScheduleKey(a.name)])
	if record.Destination != settings.Destination {
		record = snapshotplan.Record{Destination: settings.Destination}
	}
	a.record = &record
	return nil
}

// attend takes a snapshot if one is due, and prunes only once that is stored. It returns when the next is due.
func (a *archivist) attend(ctx context.Context, settings snapshotplan.Settings) (next time.Time, _ error) {
	schedule, err := snapshotplan.ParseSchedule(settings.Schedule)
	if err != nil {
		return next, fmt.Errorf("the schedule %w", err)
	}
	store, err := openDestination(a.root, settings)
	if err != nil {
		return next, err
	}
	stored, err := a.configMap(ctx, render.ConfigMapName)
	if err != nil {
		return next, fmt.Errorf("read the stored configuration: %w", err)
	}
	order, cfg, err := snapshotstore.OrderFrom(stored)
	// A snapshot should restore a cluster that goes on taking them.
	if (err != nil || !reflect.DeepEqual((*snapshotplan.Settings)(cfg.Snapshots), &settings)) && a.now().Sub(a.began) < applyLimit {
		return a.now(), errNotApplied
	} else if err != nil {
		return next, err
	}
	series := snapshotplan.Series{Cluster: order.Cluster, Kind: snapshotplan.Scheduled}
	if series.ID, err = a.node.ClusterID(); err != nil {
		return next, err
	}
	if settings.OnMasters() {
		series.Node = a.name
	}
	found, err := store.List(ctx)
	if err != nil {
		return next, err
	}
	a.record.Last = nil
	if members := series.Until(a.now(), snapshotstore.Names(found)); len(members) > 0 {
		a.record.Last = &found[slices.IndexFunc(found, func(s snapshotplan.Saved) bool { return s.Name == members[0] })]
		if next = schedule.Due(members[0].Time); next.After(a.now()) {
			return next, nil
		}
	}
	// Nobody else writes this series, so whatever is unfinished was cut short. Sweeping only saves room.
	_ = store.Sweep(ctx, series.Has)
	order.Kind, order.Recipients = snapshotplan.Scheduled, settings.Recipients
	saved, err := saveSnapshot(ctx, a.node, store, order)
	if err != nil {
		return next, err
	}
	slog.Info("saved a snapshot", "location", saved.Location, "size", saved.Size)
	if a.record.Last, a.unpruned = &saved, store.Prune(ctx, series, saved.Name, settings.Keep); a.unpruned != nil {
		a.unpruned = fmt.Errorf("the last snapshot is saved, but old ones are not deleted: %w", a.unpruned)
	}
	return schedule.Due(saved.Time), nil
}

// fail leaves one Event for each run of failures.
func (a *archivist) fail(ctx context.Context, settings snapshotplan.Settings, err error) {
	failure := &snapshotplan.Failure{Since: a.now().UTC().Truncate(time.Second), Node: a.name, Message: err.Error()}
	if settings.OnMasters() {
		failure.Message = strings.ReplaceAll(failure.Message, a.root.Path(snapshotplan.MountedDir), settings.Destination)
	}
	earlier := a.record.Failure
	if earlier == nil || earlier.Message != failure.Message {
		slog.Warn("a snapshot failed", "error", failure.Message)
	}
	if a.record.Failure = failure; earlier != nil {
		failure.Since = earlier.Since
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	about := configMapReference(snapshotplan.ReportName)
	event := notice{about: about, prefix: snapshotplan.ReportName, key: a.name + failure.Since.String(), reason: "SnapshotFailed", message: a.name + ": " + failure.Message}
	if err := event.leave(ctx, a.client, a.now()); err != nil {
		slog.Warn("cannot leave an Event", "error", err)
	}
}
