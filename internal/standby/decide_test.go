package standby

import (
	"testing"
	"time"
)

func everyObservation(visit func(Observed)) {
	for state := Absent; state <= Active; state++ {
		for word := Unheard; word <= Finished; word++ {
			for presence := Unknown; presence <= Completed; presence++ {
				for bits := range 1 << 5 {
					set := func(n int) bool { return bits&(1<<n) != 0 }
					visit(Observed{
						State: state, API: word, Parent: presence,
						Reachable: set(0), Copyable: set(1), GraceOver: set(2), Turn: set(3), Self: set(4),
					})
				}
			}
		}
	}
}

func TestPromisesHoldInEveryState(t *testing.T) {
	everyObservation(func(o Observed) {
		next := Next(o)
		exists, kept := o.State != Absent, o.State != Absent && next != Absent
		unwanted := o.Reachable && (o.API == Finished || o.API == Gone && o.GraceOver)
		ordinary := kept && !o.Self
		again := o
		again.State = next
		for promise, broken := range map[string]bool{
			"it is made exactly when a copyable parent runs":    !exists && (next != Absent) != (o.Copyable && o.API == Wanted && o.Parent == Running),
			"it is deleted exactly when the API says so":        exists && (next == Absent) != unwanted,
			"it is never active beside its parent":              !o.Self && next == Active && o.Parent == Running,
			"finished work is not done again":                   !o.Self && next == Active && (o.Parent == Completed || o.API == Finished),
			"only a parent that is known to be down starts it":  ordinary && o.State == Inactive && next == Active && o.Parent != Stopped,
			"a silent runtime changes nothing":                  ordinary && o.Parent == Unknown && o.API != Finished && next != o.State,
			"it stands in when the API is away":                 ordinary && o.Parent == Stopped && !o.Reachable && !o.Turn && o.API != Finished && next != Active,
			"it stands in for a parent that is wanted":          ordinary && o.Parent == Stopped && o.API == Wanted && !o.Turn && next != Active,
			"an ordinary start or deletion does not start it":   ordinary && o.State == Inactive && o.Reachable && (o.API == Starting || o.API == Gone) && next == Active,
			"a parent gets its turn":                            ordinary && o.Turn && o.Parent != Unknown && next == Active,
			"the checkpointer's own is active while it exists":  o.Self && next == Inactive,
			"one step reaches a state that needs no other step": Next(again) != next,
		} {
			if broken {
				t.Errorf("%s: %+v gives %s", promise, o, next)
			}
		}
	})
}

func TestTurns(t *testing.T) {
	var turns turn
	start := time.Now()
	for _, step := range []struct {
		story string
		at    time.Duration
		seen  sighting
		owed  bool
	}{
		{"the checkpoint serves after a boot", 0, sighting{copyRuns: true}, false},
		{"the parent dies on the port", time.Minute, sighting{copyRuns: true, attempt: "a"}, true},
		{"and again before the checkpoint has stopped", 62 * time.Second, sighting{attempt: "b"}, true},
		{"the kubelet backs off", 70 * time.Second, sighting{attempt: "b"}, true},
		{"it dies with the port free", 80 * time.Second, sighting{attempt: "c"}, false},
		{"so its next attempt displaces nothing", 2 * time.Minute, sighting{copyRuns: true, attempt: "d"}, false},
		{"until much later", 40 * time.Minute, sighting{copyRuns: true, attempt: "e"}, true},
		{"a turn that is never taken ends", 47 * time.Minute, sighting{attempt: "e"}, false},
		{"the parent runs", 48 * time.Minute, sighting{attempt: "f", running: true}, false},
		{"and stays up", 50 * time.Minute, sighting{attempt: "f", running: true}, false},
		{"which earns it a turn the next time", 51 * time.Minute, sighting{copyRuns: true, attempt: "g"}, true},
		{"but not without a sandbox", 52 * time.Minute, sighting{}, false},
	} {
		if owed := turns.owed(start.Add(step.at), step.seen, true); owed != step.owed {
			t.Fatalf("%s: owed is %v", step.story, owed)
		}
	}
}

func TestTurnThatFailedWithoutTheAPIIsGivenAgain(t *testing.T) {
	var turns turn
	now := time.Now()
	turns.owed(now, sighting{copyRuns: true, attempt: "a"}, false)
	turns.owed(now, sighting{attempt: "a"}, false)
	turns.owed(now, sighting{attempt: "b"}, false)
	if turns.owed(now, sighting{copyRuns: true, attempt: "c"}, false) {
		t.Fatal("a second turn with nothing changed")
	}
	if !turns.owed(now, sighting{copyRuns: true, attempt: "d"}, true) {
		t.Fatal("no turn once the API is back")
	}
}
