package supervisor

import (
	"context"
	"time"
)

const longService = 365 * 24 * time.Hour

// liveOnceOld returns a check of readiness that from some time on asks for liveness too. An API server makes the
// certificate with which it reaches itself as it starts, for three years. Only its liveness shows that this has expired.
func liveOnceOld(ready, live Check, from time.Time) Check {
	return func(ctx context.Context) error {
		if err := ready(ctx); err != nil || time.Now().Before(from) {
			return err
		}
		return live(ctx)
	}
}
