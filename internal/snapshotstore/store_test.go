package snapshotstore

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/blob"
	"keelson.dev/keelson/internal/snapshotplan"
)

func TestNewest(t *testing.T) {
	now := time.Date(2026, time.December, 25, 12, 0, 0, 0, time.UTC)
	saved := func(node, id string, age time.Duration, plain bool) snapshotplan.Saved {
		return snapshotplan.Saved{Name: snapshotplan.Name{ID: id, Node: node, Time: now.Add(-age), Plain: plain}, Location: node}
	}
	old := saved("old", "a", time.Hour, false)
	for want, found := range map[string][]snapshotplan.Saved{
		"there is no snapshot":        nil,
		"skewed <nil>":                {old, saved("skewed", "a", -time.Minute, false)},
		"old <nil>":                   {old, saved("planted", "a", 0, true)},
		"several clusters":            {old, saved("recovered", "b", 0, false)},
		"the newest that is not: old": {old, saved("ahead", "a", -time.Hour, false)},
		"a clock is or was wrong":     {saved("ahead", "a", -time.Hour, false)},
	} {
		name, err := newestOf(blob.Location{Scheme: blob.S3, Bucket: "backups"}, found, now)
		if got := fmt.Sprint(name.Node, " ", err); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
