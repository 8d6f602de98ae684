//go:build linux

package lab

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"keelson.dev/keelson/e2e/lab/internal/registry"
)

// startSwitch starts the process that holds the lab's network.
func (l *Lab) startSwitch(s *state) error {
	output, err := os.Create(l.path("switch.log"))
	if err != nil {
		return err
	}
	defer output.Close()
	c, err := startChild(roleSwitch, l.name, syscall.CLONE_NEWNET, output)
	if err != nil {
		return err
	}
	defer c.close()
	s.Switch = c.id
	if err := l.save(s); err != nil {
		return err
	}
	if err := s.network().Start(l.switchAddresses()); err != nil {
		return err
	}
	return c.order(l.name)
}

// runSwitch is that process. It also serves the registry, and takes the lab down if its owner dies.
func runSwitch(name string, started func()) error {
	l := &Lab{name: name}
	s, err := l.load()
	if err != nil {
		return err
	}
	if l.setup = s.Setup; s.Setup.Registry {
		if err := l.serveRegistry(slices.Concat([]string{s.Setup.Upstream.Images}, s.Setup.Next.Images, s.Setup.Conformance.Images)); err != nil {
			return err
		}
	}
	started()
	ctx := context.Background()
	if err := s.Owner.Wait(ctx); err != nil {
		return err
	}
	if err := l.removeIf(ctx, (*state).abandoned); err != nil {
		return err
	}
	// If the owner gave the lab up before it exited, the network is needed until Down kills this process.
	for s, _ = l.load(); s.Switch.PID == os.Getpid(); s, _ = l.load() {
		time.Sleep(time.Minute)
	}
	return nil
}

func (l *Lab) serveRegistry(images []string) error {
	handler, err := registry.New(images, l.path("registry"), os.Stderr)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", l.registryAddress())
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { log.Print(server.Serve(listener)) }() // for the rest of this process's life
	return nil
}

// Partition puts the named hosts on a network of their own. They reach each
// other on every interface, but no other host, nor the registry. It lasts through their reboots, until Heal.
func (l *Lab) Partition(ctx context.Context, names ...string) error {
	if _, err := l.find(names...); err != nil {
		return err
	}
	return l.locked(ctx, func(s *state) error {
		unused := 1
		for _, segment := range s.Segments {
			unused = max(unused, segment+1)
		}
		return l.move(s, names, unused)
	})
}

// Heal ends every partition.
func (l *Lab) Heal(ctx context.Context) error {
	return l.locked(ctx, func(s *state) error { return l.move(s, l.hostNames(), 0) })
}

func (l *Lab) move(s *state, names []string, segment int) error {
	var errs []error
	for _, name := range names {
		s.Segments[name] = segment
		for _, cable := range l.Host(name).cables(s) {
			errs = append(errs, s.network().Move(cable.Port, cable.Segment))
		}
	}
	return errors.Join(append(errs, l.save(s))...)
}
