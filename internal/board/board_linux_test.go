package board

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBoard(t *testing.T) Board { return Of(layout.Root(t.TempDir()), component.Scheduler) }

func join(t *testing.T, b Board, key string) (*Seat, baton.Contender) {
	t.Helper()
	seat, me, err := b.Join(baton.Checkpoint, key)
	check(t, err)
	t.Cleanup(seat.Leave)
	return seat, me
}

func TestAPlaceHasOneOwnerAndRemembersAKill(t *testing.T) {
	b := newBoard(t)
	seat, me := join(t, b, "a")
	if _, _, err := b.Join(baton.Checkpoint, "a"); !errors.Is(err, ErrTaken) {
		t.Errorf("a second process joined: %v", err)
	}
	me.Phase = baton.Ready
	check(t, seat.Publish(me))
	if err := b.Forget(me); !errors.Is(err, ErrTaken) || b.View().Holder().Key != "a" {
		t.Errorf("a living holder was forgotten: %v", err)
	}

	seat.Leave()
	if view := b.View(); view.Holder().Alive || view.Find(baton.Checkpoint, "a").Phase != baton.Ready {
		t.Errorf("after its death: %+v", view)
	}
	seat, me = join(t, b, "a")
	if me.Holds() || me.Strikes != 1 || me.Last.Reason != baton.Killed {
		t.Errorf("its successor says %+v", me)
	}
	seat.Leave()
	check(t, b.Forget(me))
	if left := b.View().Contenders; len(left) > 0 {
		t.Errorf("not forgotten: %+v", left)
	}
}

func TestTheLockOutlastsTheSeat(t *testing.T) {
	b := newBoard(t)
	first, _ := join(t, b, "a")
	second, _ := join(t, b, "b")
	held, err := first.TryTake()
	check(t, err)
	first.Leave()
	if also, err := second.TryTake(); also != nil || err != nil {
		t.Fatalf("two hold the lock: %v", err)
	}
	check(t, held.Close())
	if held, err = second.TryTake(); held == nil {
		t.Fatalf("a free lock was refused: %v", err)
	}
	check(t, held.Close())
}

func TestWhatCannotBeReadIsAbsent(t *testing.T) {
	b := newBoard(t)
	check(t, b.SetGrant(baton.Grant{}))
	for content, readable := range map[string]bool{
		`{"version":1,"data":{"id":"g","key":"a","fromANewerBuild":1}}`: true,
		`{"version":2,"data":{"id":"g","key":"a"}}`:                     false,
		`{"version":1,"da`: false,
	} {
		for _, name := range []string{grantFile, "checkpoint.a" + stateSuffix} {
			check(t, os.WriteFile(filepath.Join(b.dir, name), []byte(content), 0o600))
		}
		if view := b.View(); (view.Grant != nil) != readable || (len(view.Contenders) == 1) != readable {
			t.Errorf("%s gives %+v", content, view)
		}
	}
}

func TestOnlyTheLedgerOutlastsAPowerCut(t *testing.T) {
	b := newBoard(t)
	if check(t, b.MendLedger()); !b.View().LedgerLost {
		t.Error("a missing ledger is not reported")
	}
	check(t, errors.Join(b.SetLedger(baton.Ledger{Proven: "a"}), b.SetGrant(baton.Grant{}), b.SetNote(baton.Note{Pod: "p"})))
	check(t, os.RemoveAll(b.dir))
	if view := b.View(); view.LedgerLost || view.Ledger.Proven != "a" || view.Grant != nil || b.Note() != (baton.Note{}) {
		t.Errorf("got %+v", view)
	}
	check(t, b.Revoke())
}

func TestWatchReportsEveryChange(t *testing.T) {
	b := newBoard(t)
	seat, _ := join(t, b, "a")
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	changed := wake.New()
	watching.Go(func() { Watch(ctx, changed.Set, b) })
	await := func(what string, shows func(baton.View) bool) {
		t.Helper()
		for changed.Wait(ctx, time.Hour) {
			if shows(b.View()) {
				return
			}
		}
		t.Fatalf("not woken by %s", what)
	}
	await("its start", func(baton.View) bool { return true })
	check(t, b.SetGrant(baton.Grant{}))
	await("a grant", func(v baton.View) bool { return v.Grant != nil })
	check(t, b.Revoke())
	await("a revocation", func(v baton.View) bool { return v.Grant == nil })
	check(t, b.SetLedger(baton.Ledger{Proven: "a"}))
	await("a verdict", func(v baton.View) bool { return v.Ledger.Proven == "a" })
	seat.Leave()
	await("a death", func(v baton.View) bool { return !v.StandsBy("a") })
}
