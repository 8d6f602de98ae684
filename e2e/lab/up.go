//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"keelson.dev/keelson/e2e/lab/internal/process"
)

// Options describes a lab. The zero value is one host, which ends with the calling process.
type Options struct {
	// Name defaults to $KEELSON_LAB, or else "default".
	Name string
	// Hosts defaults to 1.
	Hosts int
	// Kubernetes is a version pinned under tools/, such as "1.36" or "v1.36.3".
	Kubernetes string
	// UpgradeTo is another such version. The lab's registry then has its images, and those of a later etcd.
	UpgradeTo string
	// NoImages leaves the hosts without images, and points them at a registry in the lab that has them all.
	NoImages bool
	// Registry gives hosts that have their images that registry too.
	Registry bool
	// Conformance gives them that registry, with the images of upstream's conformance tests.
	Conformance bool
	// Families defaults to IPv4.
	Families Families
	// SecondInterface gives each host an eth1, on a network of its own that has no default route.
	SecondInterface bool
	// Programs is a directory, normally the checkout's bin, whose Keelson programs the hosts get in /usr/local/bin.
	Programs string
	// Keep lets the lab outlive the calling process.
	Keep bool
	// Cache defaults to $KEELSON_LAB_CACHE, or else keelson-lab in the user's cache directory.
	Cache string
	// Progress gets a line for each slow step.
	Progress io.Writer
}

// Up starts a lab of blank hosts, and returns when they have booted. It builds
// what the cache lacks, and clears away what killed labs have left.
func Up(ctx context.Context, o Options) (*Lab, error) {
	l, err := named(o.Name)
	if err != nil {
		return nil, err
	}
	if o.Hosts < 0 || o.Hosts > MaxHosts {
		return nil, fmt.Errorf("a lab has 1 to %d hosts, not %d", MaxHosts, o.Hosts)
	}
	if err := o.Families.check(); err != nil {
		return nil, err
	}
	if l.setup, err = build(ctx, o); err != nil {
		return nil, err
	}
	l.setup.Hosts, l.setup.Registry = max(o.Hosts, 1), o.Registry || o.NoImages || o.Conformance || o.UpgradeTo != ""
	l.setup.Families, l.setup.SecondInterface = o.Families, o.SecondInterface
	if err := l.up(ctx, o); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Lab) up(ctx context.Context, o Options) error {
	if err := removeAbandoned(ctx); err != nil {
		return err
	}
	for {
		if err := os.MkdirAll(l.path(), 0o700); err != nil {
			return err
		}
		err := l.locked(ctx, func(old *state) error { return l.replace(ctx, old, o) })
		if !errors.Is(err, ErrNoLab) { // ErrNoLab: the directory was cleared away first
			return err
		}
	}
}

func (l *Lab) replace(ctx context.Context, old *state, o Options) error {
	if old.Ready && !old.abandoned() {
		return fmt.Errorf("lab %s is already up\n  take it down first: lab down\n  or name another one with KEELSON_LAB", l.name)
	}
	if old.Setup.Hosts > 0 {
		if err := l.remove(ctx, old); err != nil {
			return err
		}
		return ErrNoLab
	}
	s := old
	s.Setup = l.setup
	if err := l.create(ctx, s, o); err != nil {
		return errors.Join(err, l.remove(ctx, s))
	}
	return nil
}

func (l *Lab) create(ctx context.Context, s *state, o Options) (err error) {
	// Even a lab that is to be kept has an owner until it is whole.
	if s.Owner, err = process.Of(os.Getpid()); err != nil {
		return err
	}
	if err := l.startSwitch(s); err != nil {
		return err
	}
	if err := l.installPrograms(o.Programs); err != nil {
		return err
	}
	if err := each(l.Hosts(), func(h *Host) error { return h.install(ctx) }); err != nil {
		return err
	}
	if err := l.boot(ctx, s, l.Hosts()); err != nil {
		return err
	}
	if err := each(l.Hosts(), func(h *Host) error { return h.waitBooted(ctx) }); err != nil {
		return err
	}
	s.Ready = true
	if o.Keep {
		s.Owner = process.ID{}
	}
	return l.save(s)
}

// Keep lets a lab that is up outlive the process that started it.
func (l *Lab) Keep(ctx context.Context) error {
	return l.locked(ctx, func(s *state) error {
		s.Owner = process.ID{}
		return l.save(s)
	})
}
