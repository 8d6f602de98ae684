package daemon

import (
	"context"
	"errors"
	"testing"
)

func TestAnErrorIsNewOncePerRun(t *testing.T) {
	down, full := errors.New("down"), errors.New("full")
	var trouble Trouble
	for i, pass := range []struct {
		err   error
		isNew bool
	}{{nil, false}, {down, true}, {down, false}, {full, true}, {nil, false}, {full, true}} {
		if got := trouble.IsNew(t.Context(), pass.err); got != pass.isNew {
			t.Errorf("pass %d, with %v: new is %t", i, pass.err, got)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if trouble.IsNew(ended, down) {
		t.Error("an error from stopping is new")
	}
}
