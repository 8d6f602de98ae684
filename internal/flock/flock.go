// Package flock takes exclusive locks on files. The kernel drops one when its file is closed or its holder dies,
// so a killed program never leaves a lock behind.
package flock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"keelson.dev/keelson/internal/wake"
)

// Try takes the lock on f if it is free.
func Try(f *os.File) (held bool, _ error) {
	err := lock(f, syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// Take waits for the lock on f, and cannot be cancelled.
func Take(f *os.File) error { return lock(f, syscall.LOCK_EX) }

// Dir opens a directory and takes its lock, as Take does.
func Dir(path string) (unlock func(), _ error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := Take(dir); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return func() { _ = dir.Close() }, nil
}

// Wait is Take until ctx ends. It has to poll, and does so less often the longer it has waited.
func Wait(ctx context.Context, f *os.File) error {
	for began := time.Now(); ; {
		if held, err := Try(f); held || err != nil {
			return err
		}
		if !wake.Pause(ctx, min(10*time.Millisecond+time.Since(began)/50, time.Second)) {
			return fmt.Errorf("%w, waiting for the lock on %s", context.Cause(ctx), f.Name())
		}
	}
}

func lock(f *os.File, how int) error {
	for {
		switch err := syscall.Flock(int(f.Fd()), how); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return fmt.Errorf("lock %s: %w", f.Name(), err)
		}
	}
}
