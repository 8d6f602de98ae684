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

// Switch is a namespace with one bridge for each segment of each network, and no other interface: there is no way out of it.
type Switch struct{ Process process.ID }

// Cable joins a port of the switch to an interface of a host.
type Cable struct {
	Port      string
	Segment   Segment
	Interface string
	MAC       net.HardwareAddr
	Addresses []netip.Prefix
	// Gateways holds the next hop of each default route.
	Gateways []netip.Addr
}

// Segment is a bridge: one part of one network. A network that is not partitioned has only part 0.
type Segment struct{ Network, Part int }

// Start gives the switch its own addresses, on the first network.
func (s Switch) Start(addresses []netip.Prefix) error {
	return Within(s.Process, func() error {
		bridge, err := Segment{}.bridge()
		if err != nil {
			return err
		}
		if err := configure(bridge, addresses); err != nil {
			return err
		}
		// As a router with no routes, it answers "unreachable" at once where it would otherwise stay silent.
		return setForwarding(addresses, "1")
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
		if err := configure(link, c.Addresses); err != nil {
			return err
		}
		for _, gateway := range c.Gateways {
			if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: gateway.AsSlice()}); err != nil {
				return fmt.Errorf("adding the route through %s: %w", gateway, err)
			}
		}
		return setForwarding(c.Addresses, "0") // a new namespace inherits the machine's value, and a blank host's is 0
	})
}

// Move puts a port on another segment. Its host keeps its carrier, and sees only silence.
func (s Switch) Move(port string, to Segment) error {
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

func attach(port netlink.Link, to Segment) error {
	bridge, err := to.bridge()
	if err != nil {
		return err
	}
	return netlink.LinkSetMaster(port, bridge)
}

func (s Segment) bridge() (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Flags = fmt.Sprintf("br%d", s.Part), net.FlagUp
	if s.Network > 0 {
		attrs.Name += fmt.Sprintf("-eth%d", s.Network)
	}
	// Without an address of its own a bridge borrows a port's, and changes it when that host is cut.
	attrs.HardwareAddr = net.HardwareAddr{2, 0, byte(s.Network), 1, byte(s.Part >> 8), byte(s.Part)}
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs}); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("adding bridge %s: %w", attrs.Name, err)
	}
	return netlink.LinkByName(attrs.Name)
}

func configure(link netlink.Link, addresses []netip.Prefix) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	for _, address := range addresses {
		parsed, err := netlink.ParseAddr(address.String())
		if err != nil {
			return err
		}
		if address.Addr().Is6() {
			parsed.Flags = unix.IFA_F_NODAD // or it could not be used for the first second
		}
		if err := netlink.AddrAdd(link, parsed); err != nil {
			return fmt.Errorf("giving %s the address %s: %w", link.Attrs().Name, address, err)
		}
	}
	return errors.Join(netlink.LinkSetUp(link), netlink.LinkSetUp(loopback))
}

// setForwarding acts on the families of the addresses, in the calling thread's namespace.
func setForwarding(addresses []netip.Prefix, value string) error {
	for _, address := range addresses {
		setting := "/proc/sys/net/ipv4/ip_forward"
		if address.Addr().Is6() {
			setting = "/proc/sys/net/ipv6/conf/all/forwarding"
		}
		if err := os.WriteFile(setting, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}
