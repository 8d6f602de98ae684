//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"keelson.dev/keelson/e2e/lab/internal/network"
)

// Families says which addresses each interface of a host has. The zero value stands for IPv4.
type Families string

// The choices. A host with only IPv6 still has 127.0.0.1, as every Linux machine does.
const (
	IPv4      Families = "ipv4"
	DualStack Families = "dual"
	IPv6      Families = "ipv6"
)

func (f Families) check() error {
	if !slices.Contains([]Families{"", IPv4, DualStack, IPv6}, f) {
		return fmt.Errorf("the address families are %s, %s or %s, not %q", IPv4, DualStack, IPv6, string(f))
	}
	return nil
}

// Set makes Families the value of a flag.
func (f *Families) Set(text string) error {
	*f = Families(text)
	return f.check()
}

func (f *Families) String() string { return string(*f) }

// Type names the flag's kind of value.
func (*Families) Type() string { return "families" }

// pick returns those of two values that belong to the families, IPv4's first.
func (f Families) pick(v4, v6 string) []string {
	switch f {
	case DualStack:
		return []string{v4, v6}
	case IPv6:
		return []string{v6}
	}
	return []string{v4}
}

// networks holds the IPv4 and IPv6 subnets of eth0 and of eth1.
var networks = [][2]string{{"192.0.2.0/24", "2001:db8::/64"}, {"198.51.100.0/24", "2001:db8:1::/64"}}

// PodCIDRs returns a pod range for each of the lab's families.
func (l *Lab) PodCIDRs() []string { return l.setup.Families.pick(PodCIDR, PodCIDR6) }

// ServiceCIDRs returns a Service range for each of the lab's families.
func (l *Lab) ServiceCIDRs() []string { return l.setup.Families.pick(ServiceCIDR, ServiceCIDR6) }

func (l *Lab) subnets(number int) (subnets []netip.Prefix) {
	for _, text := range l.setup.Families.pick(networks[number][0], networks[number][1]) {
		subnets = append(subnets, netip.MustParsePrefix(text))
	}
	return subnets
}

func (l *Lab) gateway() netip.Addr { return l.subnets(0)[0].Addr().Next() }

func (l *Lab) registryAddress() string {
	return netip.AddrPortFrom(l.gateway(), netip.MustParseAddrPort(RegistryAddress).Port()).String()
}

// switchAddresses are all on the first network. With none on the second, the switch does not route between the two.
func (l *Lab) switchAddresses() (addresses []netip.Prefix) {
	for _, subnet := range l.subnets(0) {
		addresses = append(addresses, netip.PrefixFrom(subnet.Addr().Next(), subnet.Bits()))
		if subnet.Addr().Is6() {
			addresses = append(addresses, netip.PrefixFrom(network.Router, 64))
		}
	}
	return addresses
}

// AdvertiseRouter has the switch say once that it is an IPv6 router. Hosts that listen gain a default route through it.
func (l *Lab) AdvertiseRouter(ctx context.Context) error {
	if l.setup.Families != DualStack && l.setup.Families != IPv6 {
		return fmt.Errorf("lab %s has no IPv6", l.name)
	}
	return l.locked(ctx, func(s *state) error { return s.network().Advertise() })
}

// Addresses returns those of an interface, such as "eth0", IPv4's first. One that the host lacks has none.
func (h *Host) Addresses(iface string) (addresses []string) {
	if h.number() == 0 {
		return nil
	}
	s, _ := h.lab.load() // a lab that is down has its first addresses
	for _, cable := range h.cables(s) {
		for _, address := range cable.Addresses {
			if cable.Interface == iface {
				addresses = append(addresses, address.Addr().String())
			}
		}
	}
	return addresses
}

// addressOn spells the host's number the same way in both families.
func (h *Host) addressOn(subnet netip.Prefix) netip.Addr {
	if subnet.Addr().Is6() {
		return netip.MustParseAddr(fmt.Sprintf("%s%d", subnet.Addr(), firstOffset+h.number()))
	}
	address := subnet.Addr().As4()
	address[3] = byte(firstOffset + h.number())
	return netip.AddrFrom4(address)
}

func (h *Host) cables(s *state) []network.Cable {
	first := h.cable(s, 0)
	first.Port = h.name
	first.Addresses[0] = netip.PrefixFrom(h.addressIn(s), first.Addresses[0].Bits())
	for _, subnet := range h.lab.subnets(0) {
		first.Gateways = append(first.Gateways, subnet.Addr().Next())
	}
	if s.Setup.SecondInterface {
		return []network.Cable{first, h.cable(s, 1)}
	}
	return []network.Cable{first}
}

func (h *Host) cable(s *state, number int) network.Cable {
	c := network.Cable{
		Port:      fmt.Sprintf("%s-eth%d", h.name, number),
		Segment:   network.Segment{Network: number, Part: s.Segments[h.name]},
		Interface: fmt.Sprintf("eth%d", number),
		MAC:       net.HardwareAddr{2, 0, byte(number), 0, 0, byte(h.number())},
	}
	for _, subnet := range h.lab.subnets(number) {
		c.Addresses = append(c.Addresses, netip.PrefixFrom(h.addressOn(subnet), subnet.Bits()))
	}
	return c
}

func (h *Host) eachPort(s *state, f func(port string) error) error {
	var errs []error
	for _, cable := range h.cables(s) {
		errs = append(errs, f(cable.Port))
	}
	return errors.Join(errs...)
}
