//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/e2e/lab/internal/cgroup"
	"keelson.dev/keelson/e2e/lab/internal/disk"
	"keelson.dev/keelson/e2e/lab/internal/firmware"
)

// hostNamespaces lacks the cgroup namespace, which the firmware creates once it is in the host's cgroups.
const hostNamespaces = syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC

func (l *Lab) boot(ctx context.Context, s *state, hosts []*Host) error {
	if !s.Switch.Alive() {
		return fmt.Errorf("lab %s has lost its switch\n  start it afresh: lab up", l.name)
	}
	for _, h := range hosts {
		if s.Boots[h.name].Init.Alive() {
			continue
		}
		if err := h.powerOn(ctx, s); err != nil {
			return fmt.Errorf("booting %s: %w", h.name, err)
		}
	}
	return nil
}

func (h *Host) powerOn(ctx context.Context, s *state) error {
	if err := h.release(ctx, s); err != nil { // the host may have turned itself off
		return err
	}
	parent, err := cgroup.Parent()
	if err != nil {
		return err
	}
	console, err := os.OpenFile(h.path("console.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	c, err := startChild(roleFirmware, h.lab.name+"/"+h.name, hostNamespaces, console)
	if err != nil {
		return err
	}
	defer c.close()
	group := parent.Child("keelson-lab." + h.lab.name + "." + h.name)
	s.Boots[h.name] = boot{Init: c.id, Cgroups: group}
	if err := h.lab.save(s); err != nil {
		return err
	}
	if err := group.Create(); err != nil {
		return err
	}
	if err := group.Add(c.id.PID); err != nil {
		return err
	}
	for _, cable := range h.cables(s) {
		if err := s.network().Plug(c.id, cable); err != nil {
			return err
		}
	}
	return h.start(ctx, c, group, "/lib/systemd/systemd")
}

// start has the firmware mount the host's disk and become init.
func (h *Host) start(ctx context.Context, c *child, group cgroup.Group, init ...string) error {
	device, err := disk.Attach(ctx, h.image())
	if err != nil {
		return err
	}
	defer device.Close()
	set := h.lab.setup.Upstream
	return c.order(firmware.Spec{
		Hostname: h.name,
		Scratch:  h.path("mnt"),
		Device:   device.Name(),
		Layers:   []string{h.path("identity"), h.lab.path("programs"), set.Packages, set.Debian},
		Shared:   map[string]string{sharedImages: set.Images, sharedSnapshots: filepath.Join(h.lab.setup.Seed, "snapshots")},
		Cgroups:  group,
		Init:     init,
	})
}

// waitBooted accepts failed units, as a machine does.
func (h *Host) waitBooted(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, powerTimeout)
	defer cancel()
	for {
		init, err := h.init()
		if err != nil {
			console, _ := os.ReadFile(h.path("console.log"))
			return fmt.Errorf("systemd ended while booting\n  %s", console)
		}
		// Once its socket is there, systemd has moved to the cgroup that commands will share.
		if _, err = os.Stat(init.Path("root/run/systemd/private")); err == nil {
			var status string
			status, err = h.Run(ctx, "systemctl", "is-system-running", "--wait")
			if err == nil || strings.TrimSpace(status) == "degraded" {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for systemd to finish booting: %w", errors.Join(ctx.Err(), err))
		case <-time.After(10 * time.Millisecond):
		}
	}
}
