//go:build linux

package network

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Router is the link-local address from which a switch that has IPv6 advertises itself.
var Router = netip.MustParseAddr("fe80::1")

// advertisement is an ICMPv6 router advertisement with no options (RFC 4861, section 4.2). The kernel adds the checksum.
var advertisement = []byte{
	134, 0, 0, 0, // type, code and checksum
	64, 0, 9000 >> 8, 9000 & 0xff, // hop limit, flags, and the longest lifetime in seconds
	0, 0, 0, 0, 0, 0, 0, 0, // no opinion about neighbour discovery's timers
}

// Advertise sends one router advertisement to the hosts on the first network.
func (s Switch) Advertise() error {
	err := Within(s.Process, func() error {
		bridge, err := Segment{}.bridge()
		if err != nil {
			return err
		}
		socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMPV6)
		if err != nil {
			return err
		}
		defer unix.Close(socket)
		// Hosts ignore an advertisement that may have crossed a router.
		if err := unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255); err != nil {
			return err
		}
		zone := uint32(bridge.Attrs().Index)
		if err := unix.Bind(socket, &unix.SockaddrInet6{Addr: Router.As16(), ZoneId: zone}); err != nil {
			return err
		}
		return unix.Sendto(socket, advertisement, 0, &unix.SockaddrInet6{Addr: netip.IPv6LinkLocalAllNodes().As16(), ZoneId: zone})
	})
	if err != nil {
		return fmt.Errorf("advertising the switch as a router: %w", err)
	}
	return nil
}
