package checkpoint_test

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
)

// TestNext has the cases that the package model leaves out, and one of each step for the reader.
func TestNext(t *testing.T) {
	type observed = checkpoint.Observed
	const old, trial, parent = 0, 1, 2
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
		o := observed{
			Parent: &checkpoint.Parent{UID: "pod", Revision: "new"}, Evidence: checkpoint.Evidence{Works: true},
			View: baton.View{Ledger: baton.Ledger{Proven: "old", Trial: "new", Granted: true}, Contenders: []baton.Contender{
				old:    {Role: baton.Checkpoint, Key: "old", Revision: "old", Phase: baton.Ready, Alive: true},
				trial:  {Role: baton.Checkpoint, Key: "new", Revision: "new", Phase: baton.Announced, Alive: true},
				parent: {Role: baton.Parent, Key: "pod", Phase: baton.Announced, Alive: true},
			}},
		}
		test.change(&o)
		if got := checkpoint.Next(o); got.Action != test.action || !strings.Contains(got.Why, test.why) {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}
