//go:build linux

package lab

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
)

// Down removes the lab with its disks.
func (l *Lab) Down(ctx context.Context) error {
	return l.removeIf(ctx, func(*state) bool { return true })
}

// Down removes the named lab, in whatever state it is. It is no error if there is none.
func Down(ctx context.Context, name string) error {
	l, err := named(name)
	if err != nil {
		return err
	}
	return l.Down(ctx)
}

func (l *Lab) removeIf(ctx context.Context, condition func(*state) bool) error {
	err := l.locked(ctx, func(s *state) error {
		if !condition(s) {
			return nil
		}
		return l.remove(ctx, s)
	})
	if errors.Is(err, ErrNoLab) {
		return nil
	}
	return err
}

// remove goes on after ctx is cancelled, which is just when a test needs it.
func (l *Lab) remove(ctx context.Context, s *state) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), powerTimeout)
	defer cancel()
	s.Ready = false
	_ = l.save(s) // marks a half-removed lab as such, but a full disk must not prevent removal
	var hosts []*Host
	for _, name := range slices.Sorted(maps.Keys(s.Boots)) {
		hosts = append(hosts, l.Host(name))
	}
	// The cut spares the machine the writes of an orderly unmount. If it fails, release still does the job.
	_ = pullPlugs(s, hosts)
	if err := each(hosts, func(h *Host) error { return h.release(ctx, s) }); err != nil {
		return err
	}
	if s.Switch.PID != os.Getpid() {
		if err := s.Switch.Kill(ctx); err != nil {
			return err
		}
	}
	return os.RemoveAll(l.path())
}

// removeAbandoned removes the labs that their own switch could not, because it was killed too.
func removeAbandoned(ctx context.Context) error {
	entries, err := os.ReadDir(labsDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		l := &Lab{name: entry.Name()}
		// Looking first avoids waiting for the lock of a lab that is busy.
		if s, err := l.load(); err == nil && s.abandoned() {
			if err := l.removeIf(ctx, (*state).abandoned); err != nil {
				return err
			}
		}
	}
	return nil
}
