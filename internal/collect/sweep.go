// Package collect deletes the batons and images that a node no longer needs.
package collect

import (
	"maps"
	"slices"
	"time"

	"keelson.dev/keelson/internal/layout"
)

const (
	// Dir holds the record of what is watched. Losing it only delays a collection.
	Dir = layout.Lib + "/collection"
	// HoldFile, when it is touched, keeps all that the node has for one more period. Whoever fetches
	// something for later use touches it first, since what it finds already there may be about to go.
	HoldFile = Dir + "/hold"
)

// Watched holds what may one day be deleted, with the time since which nothing has needed it. That is zero while it is needed.
type Watched map[string]time.Time

// Stock is what a node has of one kind, and what of that is needed.
type Stock struct {
	// Present is all that is there. Ours is what Keelson may delete, now or once it has been watched.
	Present, Ours []string
	Needed        func(name string) bool
}

// Sweep returns what to watch from now on, and what has gone unneeded for the whole of keep.
// heldAt is when something was last delivered for later use, which starts every clock again.
func Sweep(watched Watched, stock Stock, heldAt, now time.Time, keep time.Duration) (next Watched, due []string) {
	next = Watched{}
	for _, name := range stock.Present {
		since, known := watched[name]
		switch {
		case !known && !slices.Contains(stock.Ours, name):
		case stock.Needed(name):
			next[name] = time.Time{}
		case since.IsZero() || since.After(now):
			next[name] = now
		default:
			next[name] = since
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next)) {
		if since := next[name]; !since.IsZero() && now.Sub(since) >= keep && now.Sub(heldAt) >= keep {
			due = append(due, name)
		}
	}
	return next, due
}
