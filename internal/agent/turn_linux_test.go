package agent

import (
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
)

func TestATurnOutlastsAWaitBetweenTheRecordAndTheGrant(t *testing.T) {
	now, recorded := time.Now(), baton.Ledger{Proven: "old", Trial: "new", Granted: true}
	var turn turnState
	if turn.awaitsGrant(recorded, now) {
		t.Error("a keeper that has just started keeps a turn")
	}
	turn.took(checkpoint.Step{Action: checkpoint.Record, Ledger: recorded}, now)
	if !turn.awaitsGrant(recorded, now.Add(time.Second)) {
		t.Error("the turn ends before the grant")
	}
	if turn.awaitsGrant(recorded, now.Add(grantDelay)) {
		t.Error("a grant that never comes keeps the other masters waiting")
	}
	if turn.awaitsGrant(baton.Ledger{Proven: "old"}, now) {
		t.Error("a revision that was taken back keeps the turn")
	}
	turn.took(checkpoint.Step{Action: checkpoint.Grant}, now)
	if turn.awaitsGrant(recorded, now) {
		t.Error("the turn still waits for a grant that was given")
	}
}
