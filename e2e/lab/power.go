//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"keelson.dev/keelson/e2e/lab/internal/disk"
	"keelson.dev/keelson/e2e/lab/internal/process"
)

const (
	// powerTimeout bounds a boot or a stop that hangs.
	powerTimeout = 3 * time.Minute
	// signalPoweroff is SIGRTMIN+4, which asks systemd to start poweroff.target.
	signalPoweroff = syscall.Signal(38)
)

// Cut turns hosts off together and with no warning. What they had not synced is lost.
// A host that is off stays off.
func (l *Lab) Cut(ctx context.Context, names ...string) error {
	return l.power(ctx, names, func(ctx context.Context, s *state, hosts []*Host) error {
		return errors.Join(pullPlugs(s, hosts), l.release(ctx, s, hosts))
	})
}

// Shutdown has systemd stop hosts in good order, and returns when they are off with their disks flushed.
func (l *Lab) Shutdown(ctx context.Context, names ...string) error {
	return l.power(ctx, names, func(ctx context.Context, s *state, hosts []*Host) error {
		err := each(hosts, func(h *Host) error {
			init := s.Boots[h.name].Init
			if err := init.Signal(signalPoweroff); err != nil {
				return err
			}
			return init.Wait(ctx)
		})
		if err != nil {
			return err
		}
		return l.release(ctx, s, hosts)
	})
}

// Boot turns hosts on, and returns when their systemd has started its units.
// A host that is on stays on.
func (l *Lab) Boot(ctx context.Context, names ...string) error {
	return l.power(ctx, names, func(ctx context.Context, s *state, hosts []*Host) error {
		if err := l.boot(ctx, s, hosts); err != nil {
			return err
		}
		return each(hosts, func(h *Host) error { return h.waitBooted(ctx) })
	})
}

func (l *Lab) power(ctx context.Context, names []string, f func(context.Context, *state, []*Host) error) error {
	hosts, err := l.find(names...)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, powerTimeout)
	defer cancel()
	return l.locked(ctx, func(s *state) error { return f(ctx, s, hosts) })
}

// pullPlugs takes the network first, so that no host tells another of its failing disk.
func pullPlugs(s *state, hosts []*Host) error {
	silenced := each(hosts, func(h *Host) error { return h.eachPort(s, s.network().Silence) })
	return errors.Join(silenced, each(hosts, func(h *Host) error { return h.pullPlug(s.Boots[h.name]) }))
}

// pullPlug lets no process run after the disk has stopped. ext4 may report success for a sync that
// the stop has cut short, and a program would pass that on to a client, which no machine without power does.
func (h *Host) pullPlug(b boot) error {
	dir, err := b.Init.Open("root/var")
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	defer b.Cgroups.Thaw()
	err = errors.Join(b.Cgroups.Freeze(), disk.Unplug(dir, h.image()))
	for _, pid := range b.Cgroups.PIDs() {
		// The process behind a Command is in the group too, and stays to report the status.
		if id, gone := process.Of(pid); gone == nil && id.Contained() {
			err = errors.Join(err, id.Signal(syscall.SIGKILL))
		}
	}
	return err
}

func (l *Lab) release(ctx context.Context, s *state, hosts []*Host) error {
	if err := each(hosts, func(h *Host) error { return h.release(ctx, s) }); err != nil {
		return err
	}
	for _, h := range hosts {
		delete(s.Boots, h.name)
	}
	return l.save(s)
}

// release frees whatever the host's latest boot still holds. Its processes,
// mounts and loop device all end with its process 1.
func (h *Host) release(ctx context.Context, s *state) error {
	b := s.Boots[h.name]
	// runc freezes a container for a moment as it starts it, and may be killed in that moment, or just after a thaw.
	killed := make(chan error)
	go func() { killed <- b.Init.Kill(ctx) }()
	for alive := true; alive; {
		select {
		case err := <-killed:
			if alive = false; err != nil {
				return err
			}
		case <-time.After(100 * time.Millisecond):
			b.Cgroups.Thaw()
		}
	}
	// The port would go with the host's namespace, but a socket from DialContext can keep that alive.
	return errors.Join(h.eachPort(s, s.network().Unplug), b.Cgroups.Remove(ctx), disk.WaitDetached(ctx, h.image()))
}

// each runs f for all hosts at once.
func each(hosts []*Host, f func(*Host) error) error {
	errs := make([]error, len(hosts))
	var group sync.WaitGroup
	for i, h := range hosts {
		group.Go(func() {
			if err := f(h); err != nil {
				errs[i] = fmt.Errorf("%s: %w", h.name, err)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}
