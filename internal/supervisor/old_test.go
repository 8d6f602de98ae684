package supervisor

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestOnlyAnOldProgramMustBeLiveToBeReady(t *testing.T) {
	ready, dead := func(context.Context) error { return nil }, func(context.Context) error { return errors.New("expired") }
	if young, old := liveOnceOld(ready, dead, time.Now().Add(time.Hour)), liveOnceOld(ready, dead, time.Now()); young(t.Context()) != nil || old(t.Context()) == nil {
		t.Errorf("a young one: %v; an old one: %v", young(t.Context()), old(t.Context()))
	}
}
