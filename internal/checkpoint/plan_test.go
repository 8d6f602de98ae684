package checkpoint_test

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
)

// These index the contenders of readyForTrial.
const old, trial, parent = 0, 1, 2

func readyForTrial() checkpoint.Observed {
	return checkpoint.Observed{
		Parent: &checkpoint.Parent{UID: "pod", Revision: "new"}, Evidence: checkpoint.Evidence{Works: true},
		View: baton.View{Ledger: baton.Ledger{Proven: "old", Trial: "new", Granted: true}, Contenders: []baton.Contender{
			old:    {Role: baton.Checkpoint, Key: "old", Revision: "old", Phase: baton.Ready, Alive: true},
			trial:  {Role: baton.Checkpoint, Key: "new", Revision: "new", Phase: baton.Announced, Alive: true},
			parent: {Role: baton.Parent, Key: "pod", Phase: baton.Announced, Alive: true},
		}},
	}
}

// TestNext has the cases that the package model leaves out, and one of each step for the reader.
func TestNext(t *testing.T) {
	type observed = checkpoint.Observed
	attempt := func(o *observed, works bool, since time.Duration) {
		o.Grant = &baton.Grant{ID: "g", Pod: "pod", Revision: "new", Proof: 30 * time.Second}
		p := &o.Contenders[parent]
		o.Contenders[old].Phase, p.Phase, p.Revision, p.Accepted, p.Spent = baton.Announced, baton.Ready, "new", "g", "g"
		o.Evidence = checkpoint.Evidence{Works: works, For: since}
	}
	for _, test := range []struct {
		name   string
		change func(*observed)
		action checkpoint.Action
		why    string
	}{
		{"all is in place", func(*observed) {}, checkpoint.Grant, "stands by"},
		{"a first grant is recorded before it is given", func(o *observed) { o.Ledger.Granted = false }, checkpoint.Record, "first grant"},
		{"the checkpoint does not run", func(o *observed) { o.Contenders[trial].Alive = false }, checkpoint.Wait, "to stand by"},
		{"the revision is refused", func(o *observed) { o.Parent.Revision = "" }, checkpoint.Wait, ""},
		{"the node is busy", func(o *observed) { o.Busy = "etcd" }, checkpoint.Wait, "etcd"},
		{"but nobody serves anyway", func(o *observed) {
			o.Busy, o.UnservedFor, o.Contenders[old].Phase = "etcd", time.Minute, baton.Unready
		}, checkpoint.Grant, "stands by"},
		{"no work can be done before the trial", func(o *observed) { o.Evidence.Works = false }, checkpoint.Wait, "real work"},
		{"the parent has old data", func(o *observed) { o.Contenders[parent].Stale = "g" }, checkpoint.Replace, "has changed"},
		{"minReadySeconds have not passed", func(o *observed) { attempt(o, true, 29*time.Second) }, checkpoint.Wait, "proof"},
		{"they have", func(o *observed) { attempt(o, true, 30*time.Second) }, checkpoint.Record, "is proven"},
		{"proof needs the checkpoint too", func(o *observed) {
			attempt(o, true, time.Hour)
			o.Contenders[trial].Alive = false
		}, checkpoint.Wait, "proof"},
		{"it does no work", func(o *observed) { attempt(o, false, time.Minute) }, checkpoint.Record, "failed"},
		{"the retired checkpoint is of another version", func(o *observed) {
			o.Parent, o.Ledger.Retired, o.UnservedFor, o.Contenders[old].Phase = nil, "older", time.Hour, baton.Unready
		}, checkpoint.Wait, ""},
	} {
		o := readyForTrial()
		test.change(&o)
		if got := checkpoint.Next(o); got.Action != test.action || !strings.Contains(got.Why, test.why) {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}

func TestWhichGrantsWaitForATurn(t *testing.T) {
	type observed = checkpoint.Observed
	unserved := func(o *observed, since time.Duration) { o.UnservedFor, o.Contenders[old].Phase = since, baton.Unready }
	for _, test := range []struct {
		name      string
		change    func(*observed)
		takesTurn bool
	}{
		{"a trial", func(*observed) {}, true},
		{"the return from a checkpoint", func(o *observed) { o.Parent.Revision, o.Ledger.Trial = "old", "" }, true},
		{"a trial while nobody serves, which another master's trial may have caused", func(o *observed) { unserved(o, 20*time.Second) }, true},
		{"a trial when nobody has served for long", func(o *observed) { unserved(o, 2*time.Minute) }, false},
		{"the proven revision while nobody serves", func(o *observed) {
			o.Parent.Revision, o.Ledger.Trial = "old", ""
			o.Contenders[old].StartUp = time.Second // it has been ready, so this is no slow start
			unserved(o, 20*time.Second)
		}, false},
		{"a new master's first revision", func(o *observed) { o.Ledger.Proven, o.Contenders = "", o.Contenders[trial:] }, false},
	} {
		o := readyForTrial()
		test.change(&o)
		if got := checkpoint.Next(o); got.Action != checkpoint.Grant || got.TakesTurn != test.takesTurn {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}

// In a boot of a loaded machine the API server may need minutes. Its parent, of the same revision, would begin afresh.
func TestASlowStartIsNotInterrupted(t *testing.T) {
	for _, test := range []struct {
		name        string
		unservedFor time.Duration
		change      func(holder *baton.Contender)
		action      checkpoint.Action
	}{
		{"it is slow", 20 * time.Second, func(*baton.Contender) {}, checkpoint.Wait},
		{"it is very slow", 2 * time.Minute, func(*baton.Contender) {}, checkpoint.Wait},
		{"it may be stuck where the parent would not be", 3 * time.Minute, func(*baton.Contender) {}, checkpoint.Grant},
		{"it has failed before", 20 * time.Second, func(c *baton.Contender) { c.Strikes, c.Last = 1, &baton.Exit{Failed: true} }, checkpoint.Grant},
		{"it was ready before", 20 * time.Second, func(c *baton.Contender) { c.StartUp = time.Second }, checkpoint.Grant},
	} {
		o := readyForTrial()
		o.Parent.Revision, o.Ledger.Trial, o.Ledger.Granted = "old", "", false
		o.UnservedFor, o.Contenders[old].Phase = test.unservedFor, baton.Unready
		test.change(&o.Contenders[old])
		if got := checkpoint.Next(o); got.Action != test.action {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}
