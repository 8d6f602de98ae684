package onhost

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"keelson.dev/keelson/internal/flock"
)

// AwaitIdle waits until no start or join holds this machine. One that an interrupted run began takes a moment to stop.
func AwaitIdle(ctx context.Context, progress Progress) error {
	const other = "another bootstrap on this machine to end"
	lock, err := os.Open("/run")
	if err != nil {
		return err
	}
	defer lock.Close()
	if idle, err := flock.Try(lock); idle || err != nil {
		return err
	}
	progress.Detail("waiting for " + other)
	if err := flock.Wait(ctx, lock); err != nil {
		return fmt.Errorf("%w, waiting for %s", cmp.Or(context.Cause(ctx), err), other)
	}
	return nil
}
