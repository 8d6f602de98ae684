package proxy

import (
	"strings"
	"testing"
	"time"
)

func TestDetourLastsOnlyWhileTheEndpointIsDown(t *testing.T) {
	var r route
	now := time.Now()
	for i, step := range []struct {
		later     time.Duration
		entrances string
		up        bool
		want      string
	}{
		{0, "", false, "n1 n2"},
		{time.Hour, "lb n2", false, "lb n2"},
		{time.Second, "lb n2", true, "lb n2"},
		{time.Hour, "lb n2", false, "lb n2"},
		{detourAfter - 1, "lb n2", false, "lb n2"},
		{1, "lb n2", false, "lb n2 n1"},
		{time.Hour, "lb n2", true, "lb n2 n1"},
		{returnAfter - 1, "lb n2", false, "lb n2 n1"},
		{time.Second, "lb n2", true, "lb n2 n1"},
		{returnAfter, "lb n2", true, "lb n2"},
		{0, "", false, "n1 n2"},
	} {
		now = now.Add(step.later)
		if got := strings.Join(r.choose(strings.Fields(step.entrances), []string{"n1", "n2"}, step.up, now), " "); got != step.want {
			t.Fatalf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}
