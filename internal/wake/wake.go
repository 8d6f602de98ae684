// Package wake lets a loop sleep until something has changed.
package wake

import (
	"context"
	"time"
)

// Signal is a wake-up call that never blocks its sender and is not lost. The nil Signal is never set.
type Signal chan struct{}

// New returns a Signal that is not set.
func New() Signal { return make(Signal, 1) }

// Set wakes the receiver, now or when it next waits.
func (s Signal) Set() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when the signal is set or the limit has passed. It reports whether ctx is still live.
func (s Signal) Wait(ctx context.Context, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-s:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Pause waits for d, and reports whether ctx is still live.
func Pause(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }
