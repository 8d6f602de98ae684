//go:build linux

// Package network wires hosts to a switch. Each end is the network namespace of
// a process, and nothing is ever created in the machine's own.
package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/e2e/lab/internal/process"
)

// Within runs f in the network namespace of a process. Sockets that f opens stay
// there. Goroutines that f starts do not run there.
func Within(p process.ID, f func() error) error {
	target, err := p.Open("ns/net")
	if err != nil {
		return err
	}
	defer target.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- visit(target, f)
	}()
	return <-done
}

// visit unlocks the thread only if it is back home. Otherwise Go discards it with the goroutine.
func visit(target *os.File, f func() error) error {
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err := unix.Setns(int(target.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	err = f()
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// Switch is a namespace with one bridge for each segment, and no other interface: there is no way out of it.
type Switch struct{ Process process.ID }

// Cable joins a port of the switch to an interface of a host.
type Cable struct {
	Port      string
	Segment   int
	Interface string
	MAC       net.HardwareAddr
	Address   netip.Prefix
	Gateway   netip.Addr
}

// Start gives the switch its own address, on segment 0.
func (s Switch) Start(address netip.Prefix) error {
	return Within(s.Process, func() error {
		bridge, err := segment(0)
		if err != nil {
			return err
		}
		if err := configure(bridge, address); err != nil {
			return err
		}
		// As a router with no routes, it answers "unreachable" at once where it would otherwise stay silent.
		return setForwarding("1")
	})
}

// Plug connects a host, and configures its interface.
func (s Switch) Plug(host process.ID, c Cable) error {
	err := Within(s.Process, func() error {
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.Flags = c.Port, net.FlagUp
		veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = c.Interface, c.MAC, netlink.NsPid(host.PID)
		if err := netlink.LinkAdd(veth); err != nil {
			return err
		}
		return attach(veth, c.Segment)
	})
	if err != nil {
		return fmt.Errorf("adding port %s: %w", c.Port, err)
	}
	return Within(host, func() error {
		link, err := netlink.LinkByName(c.Interface)
		if err != nil {
			return err
		}
		if err := configure(link, c.Address); err != nil {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: c.Gateway.AsSlice()}); err != nil {
			return err
		}
		return setForwarding("0") // a new namespace inherits the machine's value, and a blank host's is 0
	})
}

// Move puts a port on another segment. Its host keeps its carrier, and sees only silence.
func (s Switch) Move(port string, to int) error {
	return s.withPort(port, func(link netlink.Link) error { return attach(link, to) })
}

// Silence stops a port's traffic. It is much quicker than Unplug.
func (s Switch) Silence(port string) error { return s.withPort(port, netlink.LinkSetDown) }

// Unplug removes a port and its cable.
func (s Switch) Unplug(port string) error { return s.withPort(port, netlink.LinkDel) }

// withPort does nothing if the port is gone, as it is soon after its host or the switch.
func (s Switch) withPort(port string, f func(netlink.Link) error) error {
	err := Within(s.Process, func() error {
		link, err := netlink.LinkByName(port)
		if err != nil {
			return err
		}
		return f(link)
	})
	if err == nil || errors.As(err, &netlink.LinkNotFoundError{}) || errors.Is(err, unix.ENODEV) || errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	return fmt.Errorf("port %s: %w", port, err)
}

func attach(port netlink.Link, to int) error {
	bridge, err := segment(to)
	if err != nil {
		return err
	}
	return netlink.LinkSetMaster(port, bridge)
}

func segment(number int) (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Flags = fmt.Sprintf("br%d", number), net.FlagUp
	// Without an address of its own a bridge borrows a port's, and changes it when that host is cut.
	attrs.HardwareAddr = net.HardwareAddr{2, 0, 0, 1, byte(number >> 8), byte(number)}
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs}); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("adding bridge %s: %w", attrs.Name, err)
	}
	return netlink.LinkByName(attrs.Name)
}

func configure(link netlink.Link, address netip.Prefix) error {
	parsed, err := netlink.ParseAddr(address.String())
	if err != nil {
		return err
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return errors.Join(netlink.AddrAdd(link, parsed), netlink.LinkSetUp(link), netlink.LinkSetUp(loopback))
}

// setForwarding acts on the calling thread's namespace.
func setForwarding(value string) error {
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte(value), 0)
}
