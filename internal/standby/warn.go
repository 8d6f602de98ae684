package standby

import (
	"context"
	"fmt"
	"time"
)

// warnRetry keeps an API that refuses Events from slowing every pass.
const warnRetry = 10 * time.Second

// warn leaves one Event on each pod for each reason why it cannot be copied.
func (l *Loop) warn(ctx context.Context, now time.Time) error {
	if now.Before(l.warnAfter) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var failure error
	for _, e := range l.entries {
		obstacle := e.obstacle()
		if obstacle == nil {
			continue
		}
		reason, message := "CheckpointRefused", fmt.Sprintf("This pod cannot be checkpointed: %v.", obstacle)
		if e.held != nil {
			reason, message = "CheckpointStale", fmt.Sprintf("This pod's checkpoint cannot be refreshed: %v. The last good one is kept.", obstacle)
		}
		said := string(e.parent.pod.UID) + message
		if said == e.warned {
			continue
		}
		if err := l.Warn(ctx, e.parent.pod, reason, message); err != nil {
			failure, l.warnAfter = fmt.Errorf("leave an Event: %w", err), now.Add(warnRetry)
		} else {
			e.warned = said
		}
	}
	return failure
}
