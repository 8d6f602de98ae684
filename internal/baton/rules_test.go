package baton

import (
	"strings"
	"testing"
	"time"
)

const now = Instant(time.Hour)

func ago(d time.Duration) Instant { return now - Instant(d) }

func announced(role Role, key, revision string) Contender {
	return Contender{Role: role, Key: key, Revision: revision, Phase: Announced, Alive: true}
}

var (
	proven    = announced(Checkpoint, "old", "old")
	trial     = announced(Checkpoint, "new", "new")
	retired   = announced(Checkpoint, "older", "older")
	standIn   = announced(Temporary, "temporary", "")
	ungranted = announced(Parent, "pod", "")
	granted   = Contender{Role: Parent, Key: "pod", Phase: Announced, Alive: true, Accepted: "g"}
)

func viewOf(contenders ...Contender) View {
	return View{
		Now: now, Contenders: contenders, Ledger: Ledger{Proven: "old", Trial: "new", Granted: true, Retired: "older"},
		Grant: &Grant{ID: "g", Pod: "pod", Revision: "new", StartUp: 2 * time.Second},
	}
}

func (v View) with(change func(*View)) View { change(&v); return v }

func (c Contender) failed(strikes int, since time.Duration) Contender {
	c.Strikes, c.Last = strikes, &Exit{At: ago(since), Failed: true}
	return c
}

func (c Contender) holding(phase Phase, since time.Duration) Contender {
	c = Take(viewOf(c), c)
	c.Phase, c.TookAt = phase, ago(since)
	return c
}

func TestWhoTakesAFreeBaton(t *testing.T) {
	stoodDown := func(v *View) { v.Ledger.Failure = &Failure{Revision: "new"} }
	for _, test := range []struct {
		name    string
		view    View
		freeFor time.Duration
		want    string
	}{
		{"a granted parent comes first", viewOf(standIn, trial, proven, granted), 0, "pod"},
		{"then the proven checkpoint", viewOf(standIn, trial, proven, ungranted), 0, "old"},
		{"a frozen head is not waited for for ever", viewOf(trial, proven), Patience, "new old"},
		{"an absent proven checkpoint is waited for", viewOf(trial), Absence - 1, ""},
		{"but not for ever", viewOf(trial), Absence, "new"},
		{"nobody takes it from a holder", viewOf(granted, proven.holding(Unready, 0)), time.Hour, ""},
		{"a trial needs a grant first", viewOf(trial).with(func(v *View) { v.Ledger.Granted = false }), time.Hour, ""},
		{"the retired one needs recalling", viewOf(retired, ungranted), time.Hour, ""},
		{"recalled, it contends", viewOf(retired).with(func(v *View) { v.Ledger.Recalled = true }), Absence, "older"},
		{"the checkpointer's parent needs no grant", viewOf(ungranted).with(func(v *View) { v.SelfGranting = true }), Absence, "pod"},
		{"with the verdicts lost any checkpoint will do", View{Now: now, LedgerLost: true, Contenders: []Contender{retired}}, 0, "older"},
		{"a failure is followed by a pause", viewOf(proven.failed(1, 0)), 0, ""},
		{"and lets the trial in", viewOf(proven.failed(1, time.Second), trial), 0, "new"},
		{"unless that has stood down", viewOf(proven.failed(1, time.Second), trial).with(stoodDown), 0, "old"},
		{"old failures are forgotten", viewOf(proven.failed(3, strikeMemory), trial), 0, "old"},
		{"when all fail they take turns", viewOf(proven.failed(3, time.Second), trial.failed(3, time.Minute)), 0, "new"},
	} {
		var got []string
		for _, c := range test.view.Contenders {
			if MayTake(test.view, c, test.freeFor) {
				got = append(got, c.Key)
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: %v may take it, want %q", test.name, got, test.want)
		}
	}
}

func TestWhenAHolderStops(t *testing.T) {
	waitedOut := Take(viewOf(proven, granted), proven)
	for _, test := range []struct {
		name      string
		view      View // the first contender holds
		ailingFor time.Duration
		want      string
		failed    bool
	}{
		{"alone it has no deadline", viewOf(proven.holding(Unready, time.Hour), ungranted), time.Hour, "", false},
		{"ready, it ignores other checkpoints", viewOf(proven.holding(Ready, time.Hour), trial), 0, "", false},
		{"it gives way to a granted parent", viewOf(proven.holding(Ready, 0), granted), 0, "gave way", false},
		{"but only once for each grant", viewOf(waitedOut, granted), 0, "", false},
		{"unready, it has a minute", viewOf(proven.holding(Unready, 0), trial), LongDeadline - 1, "", false},
		{"and no more", viewOf(proven.holding(Unready, 0), trial), LongDeadline, "not ready after 1m0s", true},
		{"a trial has less", viewOf(granted.holding(Unready, 0), proven), 10 * time.Second, "not ready after 10s", true},
		{"one that was busy is told how long it had", viewOf(proven.holding(Unready, 0), trial), firstLeniency, "not ready after 5m0s", true},
		{"a trial that nobody judges ends", viewOf(granted.holding(Ready, LongDeadline), proven), 0, "never shown to do real work", true},
		{"a revoked parent stops", viewOf(granted.holding(Ready, 0), proven).with(func(v *View) { v.Grant = nil }), 0, "no longer wanted", false},
	} {
		var got Exit
		if exit := MustStop(test.view, test.view.Contenders[0], test.ailingFor); exit != nil {
			got = *exit
		}
		if !strings.Contains(got.Reason, test.want) || (got.Reason == "") != (test.want == "") || got.Failed != test.failed {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}

func TestADeadlineGrowsWithEachOverrun(t *testing.T) {
	me := proven
	overrun := func(want time.Duration) {
		t.Helper()
		me = me.holding(Unready, want)
		view := viewOf(me, trial)
		exit := MustStop(view, me, want)
		if early := MustStop(view, me, want-1); early != nil || exit == nil {
			t.Fatalf("want a deadline of %s: got %+v just before it, and %+v at it", want, early, exit)
		}
		me = Release(me, *exit)
	}
	for _, minutes := range []int{1, 2, 4, 8, 8} {
		overrun(time.Duration(minutes) * time.Minute)
		// Giving way to a parent in between changes nothing.
		me = Release(me.holding(Unready, 0), Exit{At: now})
	}
	me = me.holding(Ready, time.Minute)
	me.StartUp = time.Second
	me = Release(me, Exit{At: now})
	overrun(LongDeadline)

	parent := granted.holding(Unready, 0)
	parent.Overran = time.Minute
	if MustStop(viewOf(parent, proven), parent, 10*time.Second) == nil {
		t.Error("the deadline of a parent on trial grew")
	}
}

func TestOnlyAFirstRevisionMayBeBusyForMoreThanAMinute(t *testing.T) {
	if got := (View{}).Leniency(); got <= LongDeadline {
		t.Errorf("with nothing proven: %s", got)
	}
	for name, view := range map[string]View{"with a proven revision": viewOf(), "with the verdicts lost": {LedgerLost: true}} {
		if got := view.Leniency(); got != LongDeadline {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestStrikes(t *testing.T) {
	steady := proven.failed(2, time.Minute).holding(Ready, time.Minute)
	steady.StartUp = time.Second
	for name, test := range map[string]struct {
		got  Contender
		want int
	}{
		"a failure adds one":         {Release(proven.failed(1, 0), Exit{At: now, Failed: true}), 2},
		"up to a limit":              {Release(proven.failed(maxStrikes, 0), Exit{At: now, Failed: true}), maxStrikes},
		"giving way adds none":       {Release(proven.failed(1, 0), Exit{At: now}), 1},
		"steady work clears them":    {Release(steady, Exit{At: now}), 0},
		"dying as the holder counts": {Resume(proven.holding(Unready, 0), now), 1},
		"dying idle does not":        {Resume(proven, now), 0},
	} {
		if test.got.Strikes != test.want || test.got.Holds() {
			t.Errorf("%s: got %+v", name, test.got)
		}
	}
}
