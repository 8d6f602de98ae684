package flock

import (
	"context"
	"errors"
	"os"
	"testing"
)

func TestALockHasOneHolderUntilItIsReleased(t *testing.T) {
	path := t.TempDir()
	unlock, err := Dir(path)
	if err != nil {
		t.Fatal(err)
	}
	other, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	if held, err := Try(other); held || err != nil {
		t.Fatalf("Try of a held lock gave %v, %v", held, err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Wait(ended, other); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled Wait gave %v", err)
	}

	go unlock()
	if err := Wait(t.Context(), other); err != nil {
		t.Fatal(err)
	}
}
