package previous

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/store"
)

const (
	name           = component.APIServer
	earlier, later = "aaaaaaaaaa", "bbbbbbbbbb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func node(t *testing.T, earlierImage string) (Recovery, board.Board, store.Store) {
	root := layout.Root(t.TempDir())
	b, shelf, ledger := board.Of(root, name), store.Store{Root: root}, baton.Ledger{Proven: later, Retired: earlier}
	for revision, image := range map[string]string{earlier: earlierImage, later: "api:v1.37.2"} {
		key := store.BootPathKey(name, revision)
		must(t, shelf.Save(checkpoint.Checkpoint{
			Namespace: key.Namespace, Name: key.Name,
			Manifest: fmt.Appendf(nil, "{metadata: {name: %s}, spec: {containers: [{name: %s, image: %q}]}}", key.Name, name, image),
		}))
	}
	must(t, b.SetLedger(ledger))
	must(t, shelf.Follow(name, ledger))
	hasImage := func(_ context.Context, image string) (bool, error) { return !strings.HasPrefix(image, "gone"), nil }
	return Recovery{Root: root, Component: name, HasImage: hasImage, Progress: func(string) {}}, b, shelf
}

func isActive(shelf store.Store, revision string) bool {
	_, err := os.Stat(shelf.ManifestPath(store.BootPathKey(name, revision), true))
	return err == nil
}

func TestRefusals(t *testing.T) {
	for image, want := range map[string]string{"api:v1.36.0": "another minor version", "gone:v1.37.0": "no longer on this node"} {
		r, _, _ := node(t, image)
		if _, err := r.Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", image, err)
		}
	}
}

func TestNothingIsWithdrawnUntilTheEarlierStandsBy(t *testing.T) {
	r, b, shelf := node(t, "api:v1.37.1")
	swap, err := r.Check(t.Context())
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	r.Progress = func(string) { cancel() }
	if r.Run(ctx, swap) == nil || b.View().Ledger.Proven != later || !isActive(shelf, later) || isActive(shelf, earlier) {
		t.Errorf("a checkpoint that never started has changed the node: %+v", b.View().Ledger)
	}
}

func TestRunningTwiceDoesNotSwapBack(t *testing.T) {
	r, b, shelf := node(t, "api:v1.37.1")
	seat, me, err := b.Join(baton.Checkpoint, earlier)
	must(t, err)
	defer seat.Leave()
	me.Revision, me.Phase = earlier, baton.Ready
	must(t, seat.Publish(me))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	for range 2 {
		swap, err := r.Check(ctx)
		must(t, err)
		must(t, r.Run(ctx, swap))
		if ledger := b.View().Ledger; ledger.Proven != earlier || !ledger.Bars("any pod", later) || !isActive(shelf, earlier) || isActive(shelf, later) {
			t.Fatalf("%+v", ledger)
		}
	}
}
