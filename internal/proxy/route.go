package proxy

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/internal/entrance"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

const (
	// detourAfter outlasts a load balancer's own reaction to a dead server.
	detourAfter = 10 * time.Second
	// returnAfter keeps an endpoint that comes and goes from cutting the detour's connections each time.
	returnAfter = 10 * time.Second
)

// route chooses the API pool's list on a worker that is sent to the endpoint.
// While the endpoint is down it adds the servers' own addresses, which may still be open to the node.
type route struct {
	root layout.Root
	// entrances holds the endpoint's addresses.
	entrances atomic.Pointer[[]string]

	// since is when the endpoint became what up says.
	up, detour bool
	since      time.Time
}

// servers returns the pool's list, in order of preference.
func (r *route) servers(pool *Pool, node nodestate.Node, lists nodestate.Endpoints) []string {
	entrances := preferred(node, nil, entrance.InUse(r.root, node).Addresses)
	r.entrances.Store(&entrances)
	return r.choose(entrances, preferred(node, lists.Near, lists.API), pool.anyReady(entrances), time.Now())
}

func (r *route) choose(entrances, direct []string, up bool, now time.Time) []string {
	if len(entrances) == 0 {
		r.detour, r.since = false, time.Time{}
		return direct
	}
	if up != r.up || r.since.IsZero() {
		r.up, r.since = up, now
	}
	switch lasted := now.Sub(r.since); {
	case !up && !r.detour && lasted >= detourAfter:
		r.detour = true
		slog.Warn("the endpoint does not answer, so the servers' own addresses are tried too", "endpoint", entrances)
	case up && r.detour && lasted >= returnAfter:
		r.detour = false
		slog.Info("the endpoint answers again", "endpoint", entrances)
	}
	if !r.detour {
		return entrances
	}
	return slices.Concat(entrances, slices.DeleteFunc(slices.Clone(direct), func(address string) bool { return slices.Contains(entrances, address) }))
}

// recheck gives the endpoint a second chance. check keeps its connection, which stays with one server behind a load balancer.
func (r *route) recheck(check func(context.Context, string) error) func(context.Context, string) error {
	return func(ctx context.Context, server string) error {
		err := check(ctx, server)
		if entrances := r.entrances.Load(); err == nil || ctx.Err() != nil || entrances == nil || !slices.Contains(*entrances, server) {
			return err
		}
		if trust, trustErr := entrance.Trust(r.root); trustErr == nil && entrance.AnyAnswers(ctx, trust, []string{server}) == nil {
			return nil
		}
		return err
	}
}

func (p *Pool) anyReady(addresses []string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.ContainsFunc(p.servers, func(s *server) bool { return s.ready && slices.Contains(addresses, s.address) })
}
