package supervisor

import (
	"os"
	"testing"
	"time"
)

func TestOnlyIdleTimeCountsTowardAShortDeadline(t *testing.T) {
	for name, test := range map[string]struct {
		// The program uses this much of each of its first busySeconds, and then nothing.
		share, leniency            time.Duration
		busySeconds, seconds, want int
	}{
		"asleep":               {0, time.Minute, 0, 20, 20},
		"polling":              {30 * time.Millisecond, time.Minute, 20, 20, 20},
		"starved, but working": {200 * time.Millisecond, time.Minute, 20, 20, 1},
		"started, then stuck":  {time.Second, time.Minute, 4, 20, 17},
		"spinning":             {time.Second, time.Minute, 60, 60, 60},
		"slow, and the first":  {time.Second, 5 * time.Minute, 200, 200, 1},
	} {
		var used, got time.Duration
		e := effort{used: func() time.Duration { return used }}
		for second := 1; second <= test.seconds; second++ {
			if second <= test.busySeconds {
				used += test.share
			}
			got = e.stuckFor(time.Unix(int64(second), 0), time.Duration(second)*time.Second, test.leniency)
		}
		if want := time.Duration(test.want) * time.Second; got != want {
			t.Errorf("%s: stuck for %s, want %s", name, got, want)
		}
	}
}

func TestProcessorTimeGrowsWithWork(t *testing.T) {
	before := processorTime(os.Getpid())
	for giveUp := time.Now().Add(time.Minute); processorTime(os.Getpid()) <= before; {
		if time.Now().After(giveUp) {
			t.Fatalf("the processor time is still %s", before)
		}
	}
}
