package standby

import "time"

const (
	// turnLimit outlasts the kubelet's longest back-off.
	turnLimit = 6 * time.Minute
	// turnRest keeps a parent that is really broken from taking its checkpoint away at every restart.
	turnRest = 30 * time.Minute
	// recovered is how long a parent has to run to show that it is not broken.
	recovered = time.Minute
)

// turn lets a parent on the host network have the ports that its active checkpoint holds.
// Such a parent dies at once, often between two looks, so what counts is that it made an attempt.
type turn struct {
	attempt        string
	copyRan        bool
	until, resting time.Time
	runningSince   time.Time
	// withoutAPI means that the last turn began while the API was away, which may be why the parent failed.
	withoutAPI bool
}

// owed takes in one look at the runtime, and reports whether the checkpoint has to keep out of the way.
func (t *turn) owed(now time.Time, seen sighting, apiReachable bool) bool {
	if t.withoutAPI && apiReachable {
		t.resting, t.withoutAPI = time.Time{}, false
	}
	owed := now.Before(t.until)
	if seen.attempt != "" && seen.attempt != t.attempt {
		switch collided := seen.copyRuns || t.copyRan; {
		case collided && !owed && !now.Before(t.resting):
			t.until, t.resting, owed = now.Add(turnLimit), now.Add(turnRest), true
			t.withoutAPI = !apiReachable
		case !collided:
			t.until, owed = time.Time{}, false
		}
		t.runningSince = now
	}
	if !seen.running {
		t.runningSince = now
	} else if now.Sub(t.runningSince) >= recovered {
		t.until, t.resting, owed = time.Time{}, time.Time{}, false
	}
	t.attempt, t.copyRan = seen.attempt, seen.copyRuns
	// Without a sandbox the parent is not about to try.
	return owed && seen.attempt != ""
}
