package dnszone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"keelson.dev/keelson/internal/dnsrecords"
)

const (
	// After a failure the pause doubles from the first to the second.
	firstRetry, lastRetry = time.Second, time.Minute
	// blockedResync is for a name at which somebody has been asked to mend something.
	blockedResync = time.Minute
	// attemptLimit bounds one reading and change.
	attemptLimit = 30 * time.Second
	// patience is how many attempts in a row must fail before that is trouble.
	patience = 2
)

// Name keeps one name at a provider. It may be asked as often as one likes: it troubles the provider only when
// there is something to change, or when what it has read is old.
type Name struct {
	Provider      Provider
	Name, Cluster string

	// seen is nil until the name has been read.
	seen     *dnsrecords.State
	due      time.Time
	failures int
	failure  error
	obstacle string
}

// decision returns the change to make to a state, or nil, and what stands in the way.
type decision func(dnsrecords.State) (*dnsrecords.Change, string)

// Keep brings the name to the records that choose picks, given those that the cluster has there.
func (n *Name) Keep(ctx context.Context, now time.Time, ttl int, choose func(published dnsrecords.Set) dnsrecords.Set) {
	n.step(ctx, now, func(seen dnsrecords.State) (*dnsrecords.Change, string) {
		return dnsrecords.Decide(dnsrecords.Goal{Name: n.Name, Cluster: n.Cluster, Records: choose(seen.Owned(n.Cluster)), TTL: ttl}, seen)
	})
}

// Release removes the cluster's records, and reports whether they are gone.
func (n *Name) Release(ctx context.Context, now time.Time) bool {
	n.step(ctx, now, func(seen dnsrecords.State) (*dnsrecords.Change, string) {
		return dnsrecords.Release(n.Cluster, seen), ""
	})
	return n.seen != nil && n.failure == nil && dnsrecords.Release(n.Cluster, *n.seen) == nil
}

// Records returns the cluster's records as they were last seen, if they have been.
func (n *Name) Records() (_ dnsrecords.Set, known bool) {
	if n.seen == nil {
		return nil, false
	}
	return n.seen.Owned(n.Cluster), true
}

// Trouble says what a person should know, or is empty. It is not known while a first failure is being tried again.
func (n *Name) Trouble() (_ string, known bool) {
	if n.failures >= patience {
		return fmt.Sprintf("cannot update %s: %v", n.Name, n.failure), true
	}
	return n.obstacle, n.seen != nil && n.failure == nil
}

func (n *Name) step(ctx context.Context, now time.Time, decide decision) {
	if now.Before(n.due) {
		if n.failure != nil {
			return
		}
		if change, _ := decide(*n.seen); change == nil {
			return
		}
	}
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	began := time.Now()
	pause := n.Provider.Resync()
	if n.failure = n.attempt(ctx, decide); n.failure != nil {
		pause = min(firstRetry<<min(n.failures, 10), lastRetry)
		n.failures++
	} else if n.failures = 0; n.obstacle != "" {
		pause = min(pause, blockedResync)
	}
	n.due = now.Add(time.Since(began) + pause)
}

// attempt decides afresh on what is there now. It reads back what it wrote, since a server may drop part of an update in silence.
func (n *Name) attempt(ctx context.Context, decide decision) error {
	for written := false; ; written = true {
		seen, err := n.Provider.Read(ctx, n.Name)
		if err != nil {
			return err
		}
		var change *dnsrecords.Change
		n.seen = &seen
		if change, n.obstacle = decide(seen); change == nil {
			return nil
		}
		if written {
			return errors.New("the provider took the change, and holds something else; does it impose a TTL, or does another program write to this name?")
		}
		if err := n.Provider.Write(ctx, n.Name, *change); err != nil {
			return err
		}
		slog.Info("changed DNS records", "name", n.Name, "from", change.From.Records.String(), "to", change.To.Records.String())
	}
}
