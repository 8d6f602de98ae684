package proxy

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/internal/wake"
)

const (
	probeTimeout = 2 * time.Second
	readyProbe   = time.Second
	// eagerProbe is the shortest time between two probes of a server, and the pace while a client waits.
	eagerProbe = 50 * time.Millisecond
)

// Pool forwards connections to the first ready server of a list.
type Pool struct {
	name  string
	hold  time.Duration
	check func(ctx context.Context, server string) error
	// relisted tells Serve that there may be servers that nobody probes yet.
	relisted wake.Signal

	mutex   sync.Mutex
	servers []*server
	waiting int
	// changed is closed and replaced whenever a server's readiness changes.
	changed chan struct{}
}

// server's fields are guarded by its pool's mutex.
type server struct {
	address string
	// ready is false until a probe has passed.
	ready, probed, removed bool
	// suspect asks for a probe ahead of time.
	suspect wake.Signal
	links   map[*link]struct{}
}

// NewPool returns a pool that holds a new connection for up to hold while no server passes check.
func NewPool(name string, hold time.Duration, check func(ctx context.Context, server string) error) *Pool {
	return &Pool{name: name, hold: hold, check: check, relisted: wake.New(), changed: make(chan struct{})}
}

// SetServers replaces the list, which is in order of preference. Connections to a server that left are cut.
func (p *Pool) SetServers(addresses []string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	next := make([]*server, len(addresses))
	for i, address := range addresses {
		if known := slices.IndexFunc(p.servers, func(s *server) bool { return s.address == address }); known >= 0 {
			next[i] = p.servers[known]
		} else {
			next[i] = &server{address: address, suspect: wake.New(), links: map[*link]struct{}{}}
			p.relisted.Set()
		}
	}
	for _, s := range p.servers {
		if s.removed = !slices.Contains(next, s); s.removed {
			s.cut()
		}
	}
	p.servers = next
}

// probeAll keeps one prober running for each server.
func (p *Pool) probeAll(ctx context.Context) {
	var probers sync.WaitGroup
	defer probers.Wait()
	for p.relisted.Wait(ctx, time.Hour) {
		p.mutex.Lock()
		for _, s := range p.servers {
			if !s.probed {
				s.probed = true
				probers.Go(func() { p.follow(ctx, s) })
			}
		}
		p.mutex.Unlock()
	}
}

func (p *Pool) follow(ctx context.Context, s *server) {
	for {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		err := p.check(limited, s.address)
		cancel()
		if ctx.Err() != nil {
			return
		}
		urgent, removed := p.record(s, err)
		if removed || !wake.Pause(ctx, eagerProbe) || !urgent && !s.suspect.Wait(ctx, readyProbe) {
			return
		}
	}
}

// record notes a probe's or a dial's outcome. urgent says that a client is waiting for any server at all.
func (p *Pool) record(s *server, err error) (urgent, removed bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if s.ready != (err == nil) {
		s.ready = err == nil
		slog.Info("server changed", "pool", p.name, "server", s.address, "ready", s.ready, "error", err)
		close(p.changed)
		p.changed = make(chan struct{})
	}
	// With nowhere better to go, a cut would only turn a slow answer into an error.
	if p.firstReady() != nil {
		for _, other := range p.servers {
			if !other.ready {
				other.cut()
			}
		}
	}
	return p.waiting > 0, s.removed
}

func (p *Pool) firstReady() *server {
	if i := slices.IndexFunc(p.servers, func(s *server) bool { return s.ready }); i >= 0 {
		return p.servers[i]
	}
	return nil
}

// await returns the first ready server, or nil if ctx ends before there is one.
func (p *Pool) await(ctx context.Context) *server {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for ctx.Err() == nil {
		if s := p.firstReady(); s != nil {
			return s
		}
		for _, s := range p.servers {
			s.suspect.Set()
		}
		changed := p.changed
		p.waiting++
		p.mutex.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mutex.Lock()
		p.waiting--
	}
	return nil
}

func (s *server) cut() {
	for l := range s.links {
		l.close()
	}
}
