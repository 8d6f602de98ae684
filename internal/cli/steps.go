package cli

import (
	"context"

	"keelson.dev/keelson/internal/progress"
)

type step struct {
	title string
	run   func(context.Context) error
}

// runSteps shows each step, and stops at the first that fails.
func runSteps(ctx context.Context, display *progress.Display, steps []step) error {
	for i, step := range steps {
		display.Begin(i+1, len(steps), step.title)
		err := step.run(ctx)
		if display.End(err); err != nil {
			return err
		}
	}
	return nil
}
