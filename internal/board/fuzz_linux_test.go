package board

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
)

// FuzzFiles requires that nothing which a dead contender or a checkpointer left behind keeps the only living one from the baton.
func FuzzFiles(f *testing.F) {
	f.Add(`{"version":1,"data":{"role":"parent","key":"p","phase":"ready","strikes":1,"last":{"at":5,"failed":true}}}`,
		`{"version":1,"data":{"id":"g","pod":"p","revision":"b","at":1,"startUp":9,"inputs":[{"file":"/a","sha256":"0"}]}}`)
	f.Add(`{"version":2,"data":[]}`, "")
	f.Fuzz(func(t *testing.T, contender, grant string) {
		b := newBoard(t)
		seat, me := join(t, b, "a")
		me.Phase = baton.Announced
		check(t, seat.Publish(me))
		check(t, os.WriteFile(filepath.Join(b.dir, "parent.p"+stateSuffix), []byte(contender), 0o600))
		check(t, os.WriteFile(filepath.Join(b.dir, grantFile), []byte(grant), 0o600))

		view := b.View()
		view.Ledger, view.LedgerLost = baton.Ledger{Proven: "a"}, false
		if view.Holder().Alive {
			t.Fatalf("a dead contender holds the baton: %+v", view)
		}
		if me = view.Find(baton.Checkpoint, "a"); !baton.MayTake(view, me, time.Hour) {
			t.Fatalf("the proven checkpoint may not take a free baton: %+v", view)
		}
	})
}
