package proxy

import (
	"context"
	"errors"
	"slices"
	"time"
)

// eventsPatience lets the etcd for Events change hands, or elect a leader, before Events go elsewhere.
const eventsPatience = 2 * time.Second

// eventsPool leads to the etcd for Events, and to the main one while that does not serve.
// An API server does not start, and fails its health checks, unless both of its etcd addresses answer.
type eventsPool struct {
	*Pool
	// served is when a member for Events was last ready, or was first listed.
	served time.Time
}

var errNotReady = errors.New("it is not ready")

func newEventsPool(hold time.Duration, main *Pool) *eventsPool {
	return &eventsPool{Pool: NewPool("events", hold, func(ctx context.Context, address string) error {
		// The main pool has asked its own members already.
		switch listed, ready := main.knows(address); {
		case ready:
			return nil
		case listed:
			return errNotReady
		}
		return main.check(ctx, address)
	})}
}

// setServers lists the main etcd only while it is needed, since leaving the list is what cuts the connections to it.
func (e *eventsPool) setServers(members, main []string, now time.Time) {
	ready := slices.ContainsFunc(members, func(address string) bool { _, ready := e.knows(address); return ready })
	if ready || e.served.IsZero() && len(members) > 0 {
		e.served = now
	}
	if len(members) == 0 || now.Sub(e.served) >= eventsPatience {
		members = slices.Concat(members, main)
	}
	e.SetServers(members)
}

// listenAndServe is Serve for a port that most clusters never use, and that another program may have.
func (e *eventsPool) listenAndServe(ctx context.Context, address string) { e.serve(ctx, address, nil) }
