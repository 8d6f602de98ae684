package supervisor

import (
	"context"
	"sync"
	"time"

	"keelson.dev/keelson/internal/wake"
)

// dependencyMemory covers a controller, which exits some 10 s after it lost the API, by when the API may be back.
const dependencyMemory = 15 * time.Second

const ordinaryStart = 3 * time.Second

// health is the outcome of the latest probes. The zero value is not ready.
type health struct {
	ready   bool
	problem string
	// hung means that the program was once live, and now is not.
	hung bool
	// excused means that it could not be ready, whatever its revision.
	excused bool
	// ailingSince is zero while the program is ready or excused, or its dependency is down.
	ailingSince time.Time
}

func (h health) ailingFor() time.Duration {
	if h.ailingSince.IsZero() {
		return 0
	}
	return time.Since(h.ailingSince)
}

// monitor probes one run of a program.
type monitor struct {
	profile Profile
	changed func()

	mutex              sync.Mutex
	state              health
	dependencyFailedAt time.Time
}

func (m *monitor) read() health {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.state
}

func (m *monitor) dependencyFailedLately() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return time.Since(m.dependencyFailedAt) < dependencyMemory
}

func (m *monitor) run(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	if m.profile.Dependency != nil {
		helpers.Go(func() { m.followDependency(ctx) })
	}
	began, wasLive := time.Now(), false
	for {
		asked := time.Now()
		err := m.profile.Ready.run(ctx)
		next, pause := health{ready: err == nil}, time.Second
		if wasLive = wasLive || err == nil; err != nil {
			next.problem, next.ailingSince = err.Error(), asked
			next.hung = wasLive && m.profile.Live.run(ctx) != nil
			if reason := m.excuse(ctx, wasLive, began); reason != nil && !next.hung {
				next.problem, next.excused, next.ailingSince = reason.Error(), true, time.Time{}
			}
			if reason := m.profile.Paused.run(ctx); reason != nil && wasLive {
				next = health{problem: reason.Error(), excused: true}
			}
			// Clients wait on a start, so notice its end at once. One that drags on deserves less attention.
			pause = min(50*time.Millisecond+time.Since(began)/50, time.Second)
			if wasLive {
				pause = 250 * time.Millisecond
			}
		}
		if ctx.Err() != nil {
			return
		}
		m.record(next)
		wake.Pause(ctx, pause)
	}
}

// excuse asks about the peers, though not during an ordinary start, whose end a silent peer would hide for a while.
func (m *monitor) excuse(ctx context.Context, wasLive bool, began time.Time) error {
	if !wasLive && time.Since(began) < ordinaryStart {
		return nil
	}
	return m.profile.Peers.run(ctx)
}

func (m *monitor) record(next health) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !next.ready && !next.excused && !m.state.ailingSince.IsZero() {
		next.ailingSince = m.state.ailingSince
	}
	if next.ready != m.state.ready {
		m.changed()
	}
	m.state = next
}

// followDependency keeps a program from being blamed for the failure of what it needs.
func (m *monitor) followDependency(ctx context.Context) {
	for wake.Pause(ctx, 2*time.Second) {
		if m.profile.Dependency.run(ctx) != nil && ctx.Err() == nil {
			m.mutex.Lock()
			m.dependencyFailedAt, m.state.ailingSince = time.Now(), time.Time{}
			m.mutex.Unlock()
		}
	}
}
