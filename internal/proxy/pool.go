package proxy

import (
	"context"
	"log/slog"
	"net"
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
	// outageProbe is the pace while no server is ready, when clients are refused and so cannot show that they wait.
	outageProbe = 200 * time.Millisecond
	// linger lets a server that is stopping finish the requests that it has. A silent one gets no such time.
	linger = time.Second
)

// Pool forwards connections to the first ready server of a list.
type Pool struct {
	name  string
	hold  time.Duration
	check func(ctx context.Context, server string) error
	// relisted tells Serve that there may be servers that nobody probes yet.
	relisted wake.Signal
	// probed tells Serve that it may have to open or close the port.
	probed wake.Signal

	mutex   sync.Mutex
	servers []*server
	waiting int
	// downSince is when the last ready server failed, or the pool was made.
	downSince time.Time
	// changed is closed and replaced whenever a server's readiness changes.
	changed chan struct{}
}

// server's fields are guarded by its pool's mutex.
type server struct {
	address string
	// ready is false until a probe has passed.
	ready, followed, removed bool
	// unreachable means that it takes no connections at all.
	unreachable bool
	// cutAt is when the connections to an unready server are given up.
	cutAt time.Time
	// suspect asks for a probe ahead of time.
	suspect wake.Signal
	links   map[*link]struct{}
}

// NewPool returns a pool that holds new connections for the first hold of a time in which no server passes check.
func NewPool(name string, hold time.Duration, check func(ctx context.Context, server string) error) *Pool {
	return &Pool{name: name, hold: hold, check: check, relisted: wake.New(), probed: wake.New(), downSince: time.Now(), changed: make(chan struct{})}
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
			if !s.followed {
				s.followed = true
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
		silent := err != nil && limited.Err() != nil
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			// Clients move on now, since the dial below may take a second more.
			p.fail(s, err, silent)
		}
		pace, removed := p.record(s, err, err == nil || accepts(ctx, s.address))
		if removed || !wake.Pause(ctx, eagerProbe) || !s.suspect.Wait(ctx, pace) {
			return
		}
	}
}

func accepts(ctx context.Context, address string) bool {
	connection, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	return err == nil && connection.Close() == nil
}

func (p *Pool) fail(s *server, err error, silent bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.setReady(s, err)
	if silent {
		s.cutAt = time.Time{}
	}
	p.cutUnready()
}

// record notes a probe's or a dial's outcome, and returns how long the next probe can wait.
func (p *Pool) record(s *server, err error, reachable bool) (pace time.Duration, removed bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	defer p.probed.Set()
	s.unreachable = !reachable
	p.setReady(s, err)
	p.cutUnready()
	switch {
	case p.firstReady() != nil:
		return readyProbe, s.removed
	case p.waiting > 0:
		return 0, s.removed
	}
	return outageProbe, s.removed
}

func (p *Pool) setReady(s *server, err error) {
	if p.firstReady() != nil {
		p.downSince = time.Now()
	}
	if s.ready != (err == nil) {
		s.ready, s.cutAt = err == nil, time.Now().Add(linger)
		slog.Info("server changed", "pool", p.name, "server", s.address, "ready", s.ready, "error", err)
		close(p.changed)
		p.changed = make(chan struct{})
	}
}

// cutUnready acts only when a server is ready, since with nowhere better to go a cut would turn a slow answer into an error.
func (p *Pool) cutUnready() {
	for _, s := range p.servers {
		if !s.ready && p.firstReady() != nil && !time.Now().Before(s.cutAt) {
			s.cut()
		}
	}
}

// holdsUntil returns when clients stop being held for the present outage, or for one that began now.
func (p *Pool) holdsUntil() time.Time {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.firstReady() != nil {
		return time.Now().Add(p.hold)
	}
	return p.downSince.Add(p.hold)
}

// hopeless reports whether a client could neither be forwarded nor held.
func (p *Pool) hopeless() bool {
	holding := time.Now().Before(p.holdsUntil())
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return !holding && !slices.ContainsFunc(p.servers, func(s *server) bool { return !s.unreachable })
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
	for {
		if s := p.firstReady(); s != nil || ctx.Err() != nil {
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
}

func (s *server) cut() {
	for l := range s.links {
		l.close()
	}
}
