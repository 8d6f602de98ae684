package controller

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/pkg/render"
)

// camera stands in for the node. With a fault, its archives break off halfway.
type camera struct {
	now   time.Time
	fault error
}

func (c *camera) ClusterID() (string, error) { return "0123abcd", nil }

func (c *camera) Take(_ context.Context, order snapshot.Order) (*snapshot.Archive, error) {
	content := io.Reader(strings.NewReader("archive"))
	if c.fault != nil {
		content = io.MultiReader(content, iotest.ErrReader(c.fault))
	}
	name := snapshotplan.Name{Cluster: order.Cluster, ID: "0123abcd", Time: c.now, Kind: order.Kind, Node: "n1"}
	return &snapshot.Archive{Manifest: snapshot.Manifest{Name: name}, ReadCloser: io.NopCloser(content)}, nil
}

func TestScheduleOfSnapshots(t *testing.T) {
	ctx, root := t.Context(), layout.Root(t.TempDir())
	midnight := time.Date(2026, time.December, 25, 0, 0, 0, 0, time.UTC)
	node := &camera{now: midnight}
	client := fake.NewClientset(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: component.Namespace, Name: render.ConfigMapName},
		Data:       map[string]string{render.ConfigMapKey: "{apiVersion: keelson.dev/v1, kind: Cluster}"},
	})
	settings := snapshotplan.Settings{Destination: "/backups", Schedule: "0 * * * *", Keep: 2}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Each pass is by a new process, which knows only what the destination and the cluster hold.
	began := midnight
	expect := func(at time.Duration, wantFiles, wantLast, wantFailure string, wantPause time.Duration) {
		t.Helper()
		node.now = midnight.Add(at)
		a := &archivist{root: root, client: client, node: node, name: "n1", now: func() time.Time { return node.now }, began: began}
		pause, err := a.pass(ctx, settings)
		check(err)
		entries, _ := os.ReadDir(root.Path(snapshotplan.MountedDir))
		var files []string
		for _, entry := range entries {
			name, _ := snapshotplan.ParseName(entry.Name())
			files = append(files, name.Time.Format("15:04"))
		}
		report, err := a.configMap(ctx, snapshotplan.ReportName)
		check(err)
		record, err := snapshotplan.Decode[snapshotplan.Record](report.Data["scheduled.n1"])
		check(err)
		var last, failure string
		if record.Last != nil {
			last = record.Last.Time.Format("15:04")
		}
		if record.Failure != nil {
			failure = record.Failure.Since.Format("15:04 ") + record.Failure.Message
		}
		if got := strings.Join(files, " "); got != wantFiles || last != wantLast || failure != wantFailure || pause != wantPause {
			t.Fatalf("at %s: files %q, last %q, failure %q, pause %s", at, got, last, failure, pause)
		}
	}
	// apply has yet to store the configuration that has these settings, and is not waited for for ever.
	expect(0, "", "", "", time.Second)
	expect(3*time.Minute, "00:03", "00:03", "", latestLook)
	expect(59*time.Minute, "00:03", "00:03", "", time.Minute)
	expect(time.Hour, "00:03 01:00", "01:00", "", latestLook)

	node.fault, settings.Keep = errors.New("etcd went away"), 1
	expect(2*time.Hour, "00:03 01:00", "01:00", "02:00 etcd went away", soonestLook)
	expect(2*time.Hour+time.Minute, "00:03 01:00", "01:00", "02:00 etcd went away", time.Minute)
	// New settings do not end the failure while they wait for apply: nothing has been saved.
	began = node.now
	expect(2*time.Hour+time.Minute, "00:03 01:00", "01:00", "02:00 etcd went away", time.Second)
	expect(2*time.Hour+4*time.Minute, "00:03 01:00", "01:00", "02:00 etcd went away", 4*time.Minute)
	events, err := client.CoreV1().Events(component.Namespace).List(ctx, metav1.ListOptions{})
	if check(err); len(events.Items) != 1 {
		t.Errorf("one run of failures left %d Events", len(events.Items))
	}

	// After a power cut in the middle of one, and hours off, one snapshot makes up for all that were missed.
	killed := snapshotplan.Name{Cluster: "keelson", ID: "0123abcd", Time: node.now, Kind: snapshotplan.Scheduled, Node: "n1"}
	check(durable.WriteFile(root.Path(snapshotplan.MountedDir, "."+killed.String()+".7.partial"), nil, 0o600))
	node.fault, settings.Keep = nil, 2
	expect(9*time.Hour+30*time.Minute, "01:00 09:30", "09:30", "", latestLook)
	expect(9*time.Hour+31*time.Minute, "01:00 09:30", "09:30", "", latestLook)
}
