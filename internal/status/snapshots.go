package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/snapshotplan"
)

// SnapshotRecords is what is known of the snapshots. It is the zero value if the configuration cannot be read.
type SnapshotRecords struct {
	// Settings is nil if the configuration has no snapshots.
	Settings *snapshotplan.Settings
	Records  map[string]snapshotplan.Record
	Now      time.Time
}

// Snapshots says how recent the backups are.
type Snapshots struct {
	Destination string `json:"destination,omitempty"`
	Schedule    string `json:"schedule,omitempty"`
	// Last is the newest of any kind, or nil.
	Last *LastSnapshot `json:"last"`
	// Failures holds one for each controller whose last attempt failed.
	Failures []snapshotplan.Failure `json:"failures"`
}

// LastSnapshot is a snapshot and its age.
type LastSnapshot struct {
	snapshotplan.Saved
	AgeSeconds int64 `json:"ageSeconds"`
}

const (
	snapshotsComponent = "snapshots"
	// overdueAfter leaves a snapshot time to be taken.
	overdueAfter = 10 * time.Minute
)

// String is the line of bootstrap status.
func (s Snapshots) String() string {
	text := "none"
	if s.Last != nil {
		text = fmt.Sprintf("%s ago, %s", duration.HumanDuration(time.Duration(s.Last.AgeSeconds)*time.Second), s.Last.Where())
	}
	switch {
	case s.Schedule == "":
		text += "; no schedule"
	case len(s.Failures) > 0:
		text += "; the schedule is failing"
	}
	return text
}

// addSnapshots only warns, because a store that is down must not hold up whatever waits for a healthy cluster.
func (s *Status) addSnapshots(c Cluster) {
	known := c.Snapshots
	if known.Now.IsZero() {
		return
	}
	s.Snapshots = &Snapshots{Failures: []snapshotplan.Failure{}}
	for _, record := range known.Records {
		if last := record.Last; last != nil && (s.Snapshots.Last == nil || snapshotplan.Compare(last.Name, s.Snapshots.Last.Name) > 0) {
			s.Snapshots.Last = &LastSnapshot{Saved: *last, AgeSeconds: int64(max(known.Now.Sub(last.Time), 0) / time.Second)}
		}
	}
	if known.Settings == nil {
		return
	}
	s.Snapshots.Destination, s.Snapshots.Schedule = known.Settings.Destination, known.Settings.Schedule
	schedule, err := snapshotplan.ParseSchedule(known.Settings.Schedule)
	if err != nil {
		return
	}
	for _, writer := range c.snapshotWriters() {
		record := known.Records[known.Settings.ScheduleKey(writer)]
		if record.Destination != known.Settings.Destination {
			record = snapshotplan.Record{}
		}
		warning := Problem{Node: writer, Component: snapshotsComponent, Remedy: controllerLog}
		switch failure := record.Failure; {
		case failure != nil:
			s.Snapshots.Failures = append(s.Snapshots.Failures, *failure)
			warning.Node, warning.Remedy = cmp.Or(writer, failure.Node), ""
			warning.Message = fmt.Sprintf("the schedule has been failing for %s, and keeps trying: %s", duration.HumanDuration(max(known.Now.Sub(failure.Since), 0)), failure.Message)
		case record.Last == nil:
			warning.Message = "the controller has yet to save a snapshot to " + known.Settings.Destination
		case known.Now.Sub(schedule.Due(record.Last.Time)) > overdueAfter:
			warning.Message = fmt.Sprintf("the last scheduled snapshot is %s old, and the next is overdue", duration.HumanDuration(known.Now.Sub(record.Last.Time)))
		default:
			continue
		}
		s.Warnings = append(s.Warnings, warning)
	}
}

// snapshotWriters names the masters for a directory. For a bucket it gives one empty name, which is the leader.
func (c Cluster) snapshotWriters() (names []string) {
	if !c.Snapshots.Settings.OnMasters() {
		return []string{""}
	}
	for _, node := range c.Nodes {
		if slices.Contains(roster.RolesOf(&node), roster.ControlPlane) {
			names = append(names, node.Name)
		}
	}
	return names
}
