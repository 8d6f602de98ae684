// Package flock waits for file locks. The kernel drops them when their holder
// dies, so a killed command never leaves one behind.
package flock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Try takes the exclusive lock on f if it is free. Closing f releases it.
func Try(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// Wait takes the exclusive lock on f. It polls, because a blocking flock cannot be cancelled.
func Wait(ctx context.Context, f *os.File) error {
	for {
		if held, err := Try(f); held || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s to be released: %w", f.Name(), ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}
