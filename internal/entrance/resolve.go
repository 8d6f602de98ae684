package entrance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/internal/layout"
)

const (
	// lookupLimit is for one name server, and hostLookupLimit for the machine's whole list of them.
	lookupLimit     = 2 * time.Second
	hostLookupLimit = 12 * time.Second
)

// Resolver finds an endpoint's addresses. The zero value is for a program that runs on the host itself.
type Resolver struct {
	// HostFile returns where a container sees one of the host's files. A pod's own /etc/hosts and /etc/resolv.conf
	// are copies from when it started, and the checkpointer's pod may run for years.
	HostFile func(name string) string

	// dnsPort is 53, except in tests.
	dnsPort uint16
}

// Resolve returns the addresses of host:port, sorted, each as ip:port.
func (r Resolver) Resolve(ctx context.Context, endpoint string) ([]string, error) {
	host, portText, splitErr := net.SplitHostPort(endpoint)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return nil, fmt.Errorf("%q is not of the form host:port", endpoint)
	}
	found, err := r.lookUp(ctx, host)
	if isNotFound(err) {
		return nil, fmt.Errorf("%s has no DNS records", host)
	} else if err != nil {
		return nil, fmt.Errorf("no name server answers for %s", host)
	}
	var addresses []string
	for _, address := range found {
		if address = address.Unmap(); port == layout.ProxyAPIPort && (address.IsLoopback() || address.IsUnspecified()) {
			return nil, fmt.Errorf("%s is the node's own proxy", endpoint)
		}
		addresses = append(addresses, netip.AddrPortFrom(address, uint16(port)).String())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}

func (r Resolver) lookUp(ctx context.Context, host string) (found []netip.Addr, err error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	for _, fields := range r.lines("/etc/hosts") {
		address, err := netip.ParseAddr(fields[0])
		if err == nil && slices.ContainsFunc(fields[1:], func(name string) bool { return strings.EqualFold(strings.TrimSuffix(name, "."), host) }) {
			found = append(found, address)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	servers := r.nameServers()
	if len(servers) == 0 {
		return ask(ctx, net.DefaultResolver, host, hostLookupLimit)
	}
	for _, server := range servers {
		resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.String())
		}}
		if found, err = ask(ctx, resolver, host, lookupLimit); err == nil || isNotFound(err) {
			break
		}
	}
	return found, err
}

func ask(ctx context.Context, resolver *net.Resolver, host string, limit time.Duration) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return resolver.LookupNetIP(ctx, "ip", host)
}

func isNotFound(err error) bool {
	lookup, ok := errors.AsType[*net.DNSError](err)
	return ok && lookup.IsNotFound
}

func (r Resolver) nameServers() (servers []netip.AddrPort) {
	port := r.dnsPort
	if port == 0 {
		port = 53
	}
	for _, fields := range r.lines("/etc/resolv.conf") {
		if address, err := netip.ParseAddr(fields[1]); err == nil && fields[0] == "nameserver" {
			servers = append(servers, netip.AddrPortFrom(address, port))
		}
	}
	return servers
}

// lines returns the words of each line in one of the host's files that has at least two.
func (r Resolver) lines(name string) (lines [][]string) {
	if r.HostFile == nil {
		return nil
	}
	text, _ := os.ReadFile(r.HostFile(name)) // either file may be absent
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) >= 2 {
			lines = append(lines, fields)
		}
	}
	return lines
}
