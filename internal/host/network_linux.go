package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ChooseAddress is Network.Choose for this machine. It sends no packet.
func ChooseAddress(address netip.Addr, iface string, ipv6 bool) (Choice, error) {
	network, err := ReadNetwork()
	if err != nil {
		return Choice{}, err
	}
	return network.Choose(address, iface, ipv6)
}

// ChooseAddressToward picks the address from which this machine reaches a server. It sends no packet.
func ChooseAddressToward(server netip.Addr) (Choice, error) {
	routes, err := netlink.RouteGet(server.AsSlice())
	if err == nil && (len(routes) == 0 || routes[0].Src == nil) {
		err = errors.New("no address of this host leads there")
	}
	if err != nil {
		return Choice{}, fmt.Errorf("there is no route to the server at %s: %w\n  a node must reach the servers at their own addresses", server, err)
	}
	network, err := ReadNetwork()
	if err != nil {
		return Choice{}, err
	}
	return network.ChooseSource(toAddr(routes[0].Src), server)
}

// ReadNetwork asks the kernel for its interfaces, addresses and routes.
func ReadNetwork() (network Network, err error) {
	// The kernel abandons a listing when a pod comes or goes in the middle of it.
	for range 10 {
		if network, err = readNetwork(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return Network{}, fmt.Errorf("read the host's network: %w", err)
	}
	return network, nil
}

func readNetwork() (Network, error) {
	links, linkErr := netlink.LinkList()
	addresses, addressErr := netlink.AddrList(nil, netlink.FAMILY_ALL)
	routes, routeErr := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err := errors.Join(linkErr, addressErr, routeErr); err != nil {
		return Network{}, err
	}
	var network Network
	names := map[int]string{}
	for _, link := range links {
		network.Interfaces = append(network.Interfaces, link.Attrs().Name)
		if link.Attrs().Flags&net.FlagUp != 0 {
			names[link.Attrs().Index] = link.Attrs().Name
		}
	}
	for _, a := range addresses {
		address, name := toAddr(a.IP), names[a.LinkIndex]
		if name == "" || !address.IsGlobalUnicast() || a.Flags&unix.IFA_F_DADFAILED != 0 {
			continue
		}
		fleeting := address.Is6() && a.Flags&(unix.IFA_F_TEMPORARY|unix.IFA_F_DEPRECATED) != 0
		network.Addresses = append(network.Addresses, InterfaceAddress{Address: address, Interface: name, Fleeting: fleeting})
	}
	for _, r := range routes {
		if r.Dst == nil || r.Type != unix.RTN_UNICAST {
			continue
		}
		index := r.LinkIndex
		if len(r.MultiPath) > 0 {
			index = r.MultiPath[0].LinkIndex
		}
		bits, _ := r.Dst.Mask.Size()
		network.Routes = append(network.Routes, Route{
			To: netip.PrefixFrom(toAddr(r.Dst.IP), bits), Interface: names[index],
			Source: toAddr(r.Src), Metric: r.Priority, Advertised: r.Protocol == unix.RTPROT_RA,
		})
	}
	return network, nil
}

// DeleteInterface removes an interface with its addresses and routes. A missing one is no error.
func DeleteInterface(name string) error {
	link, err := netlink.LinkByName(name)
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil
	}
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if err != nil {
		return fmt.Errorf("delete interface %s: %w", name, err)
	}
	return nil
}

// DeleteRoutes removes the main table's routes that carry a routing protocol's number.
func DeleteRoutes(protocol int) error {
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: netlink.RouteProtocol(protocol)}, netlink.RT_FILTER_PROTOCOL)
	errs := []error{err}
	for _, route := range routes {
		if err := netlink.RouteDel(&route); err != nil && !errors.Is(err, unix.ESRCH) {
			errs = append(errs, fmt.Errorf("delete the route to %s: %w", route.Dst, err))
		}
	}
	return errors.Join(errs...)
}

func toAddr(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}
