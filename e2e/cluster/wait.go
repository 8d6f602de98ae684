//go:build linux

package cluster

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"
)

const (
	patience = 2 * time.Minute
	// lookTimeout outlasts the time for which the proxy holds a connection.
	lookTimeout = 10 * time.Second
	shortPause  = 50 * time.Millisecond
)

// stretched multiplies a limit by KEELSON_LAB_SLOWNESS, for an emulated machine. Keelson's own deadlines stay as they are.
func stretched(limit time.Duration) time.Duration {
	factor, _ := strconv.Atoi(os.Getenv("KEELSON_LAB_SLOWNESS"))
	return limit * time.Duration(max(factor, 1))
}

// Condition returns nil when it holds, and otherwise what it saw instead.
type Condition func(context.Context) error

// Eventually waits up to two minutes for a condition, and then fails with the last state seen.
func (c *Cluster) Eventually(what string, condition Condition) {
	c.t.Helper()
	c.Within(patience, what, condition)
}

// Within is Eventually with another limit. A costly condition is asked less often, to leave the processors to the cluster.
func (c *Cluster) Within(limit time.Duration, what string, condition Condition) {
	c.t.Helper()
	c.poll(limit, func(took time.Duration) time.Duration { return min(4*shortPause+8*took, time.Second) }, what, condition)
}

// Promptly is Eventually for a moment that is to be measured or caught. The condition should be cheap.
func (c *Cluster) Promptly(what string, condition Condition) {
	c.t.Helper()
	c.poll(patience, func(time.Duration) time.Duration { return shortPause }, what, condition)
}

// awaitHealth is for a condition that runs a program on every node. While a lab boots, one look takes seconds,
// and looking without a break would take from the API servers the processors that they need to start.
func (c *Cluster) awaitHealth(what string, condition Condition) {
	c.t.Helper()
	c.poll(longPatience, func(took time.Duration) time.Duration { return min(4*shortPause+2*took, 15*time.Second) }, what, condition)
}

func (c *Cluster) poll(limit time.Duration, pauseAfter func(took time.Duration) time.Duration, what string, condition Condition) {
	c.t.Helper()
	limit = stretched(limit)
	for began := time.Now(); ; {
		asked := time.Now()
		ctx, cancel := context.WithTimeout(c.t.Context(), stretched(lookTimeout))
		err := condition(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Since(began) > limit {
			c.t.Fatalf("waited %s until %s; last seen:\n%v", limit, what, err)
		}
		select {
		case <-time.After(min(pauseAfter(time.Since(asked)), limit-time.Since(began))):
		case <-c.t.Context().Done():
			c.t.Fatalf("stopped waiting until %s; last seen:\n%v", what, err)
		}
	}
}

// Throughout ends the story as soon as a condition fails to hold within a stretch of time. It shows that something does not happen.
func (c *Cluster) Throughout(stretch time.Duration, what string, conditions ...Condition) {
	c.t.Helper()
	began := time.Now()
	c.Within(stretch+patience, what, func(ctx context.Context) error {
		if err := All(conditions...)(ctx); err != nil {
			c.t.Fatalf("after %s it no longer holds that %s:\n%v", Since(began), what, err)
		}
		if time.Since(began) < stretch {
			return fmt.Errorf("it has held for only %s", Since(began))
		}
		return nil
	})
}

// All is the condition that each holds. They are asked in order, so the cheap ones should come first.
func All(conditions ...Condition) Condition {
	return func(ctx context.Context) error {
		for _, condition := range conditions {
			if err := condition(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// Succeeds is the condition that a shell script exits with status 0.
func (c *Cluster) Succeeds(script string) Condition {
	return func(context.Context) error { return c.Try("sh", "-ec", script).Err() }
}

// Since returns the time since a moment, rounded for people.
func Since(moment time.Time) time.Duration { return rounded(time.Since(moment)) }

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }
