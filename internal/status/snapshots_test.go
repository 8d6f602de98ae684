package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/snapshotplan"
)

func TestSnapshots(t *testing.T) {
	now := time.Date(2026, time.December, 25, 12, 30, 0, 0, time.UTC)
	type records = map[string]snapshotplan.Record
	saved := func(destination string, age time.Duration) snapshotplan.Record {
		return snapshotplan.Record{Destination: destination, Last: &snapshotplan.Saved{Name: snapshotplan.Name{Time: now.Add(-age)}, Location: destination + "/x"}}
	}
	bucket, dir := &snapshotplan.Settings{Destination: "s3://b", Schedule: "@hourly"}, &snapshotplan.Settings{Destination: "/d", Schedule: "@hourly"}
	failing := saved("s3://b", 90*time.Minute)
	failing.Failure = &snapshotplan.Failure{Since: now.Add(-30 * time.Minute), Node: "n2", Message: "refused"}
	var masters []corev1.Node
	for _, name := range []string{"n1", "n2"} {
		masters = append(masters, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{roster.ControlPlane.Label(): ""}}})
	}
	for _, row := range []struct {
		settings      *snapshotplan.Settings
		records       records
		line, warning string
	}{
		{nil, nil, "none; no schedule", ""},
		{nil, records{"scheduled": failing, "on-demand": saved("/mine", time.Minute)}, "60s ago, /mine/x; no schedule", ""},
		{bucket, records{"scheduled": saved("s3://b", 30*time.Minute)}, "30m ago, s3://b/x", ""},
		{bucket, records{"scheduled": saved("s3://old", time.Minute)}, "60s ago, s3://old/x", "yet to save a snapshot to s3://b"},
		{bucket, records{"scheduled": saved("s3://b", 90*time.Minute), "on-demand": saved("/mine", 0)}, "0s ago, /mine/x", "90m old, and the next is overdue"},
		{bucket, records{"scheduled": failing}, "90m ago, s3://b/x; the schedule is failing", "n2 snapshots: the schedule has been failing for 30m, and keeps trying: refused"},
		{dir, records{"scheduled.n1": saved("/d", time.Minute), "scheduled.gone": saved("/d", 99*time.Hour)}, "60s ago, /d/x", "n2 snapshots: the controller has yet"},
	} {
		var s Status
		s.addSnapshots(Cluster{Nodes: masters, Snapshots: SnapshotRecords{Settings: row.settings, Records: row.records, Now: now}})
		if s.Snapshots.String() != row.line || len(s.Warnings) != min(len(row.warning), 1) || !strings.Contains(fmt.Sprint(s.Warnings), row.warning) {
			t.Errorf("got %q and %v, want %q and %q", s.Snapshots, s.Warnings, row.line, row.warning)
		}
	}
}
