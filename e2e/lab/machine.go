//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
)

// Wipe cuts hosts, and gives each a blank disk and a new machine ID. They keep their names and addresses, and stay off.
func (l *Lab) Wipe(ctx context.Context, names ...string) error {
	return l.power(ctx, names, func(ctx context.Context, s *state, hosts []*Host) error {
		if err := errors.Join(pullPlugs(s, hosts), l.release(ctx, s, hosts)); err != nil {
			return err
		}
		return each(hosts, func(h *Host) error {
			if err := os.RemoveAll(h.path()); err != nil {
				return err
			}
			return h.install(ctx)
		})
	})
}

// Readdress gives a host that is off another Address on the lab's first network, for all its later boots.
func (l *Lab) Readdress(ctx context.Context, name, address string) error {
	gateway, subnet := l.gateway(), l.subnets(0)[0]
	parsed, err := netip.ParseAddr(address)
	if err != nil || !subnet.Contains(parsed) || !subnet.Contains(parsed.Next()) || !gateway.Less(parsed) {
		return fmt.Errorf("%q is not an address for a host in %s", address, subnet)
	}
	return l.power(ctx, []string{name}, func(_ context.Context, s *state, hosts []*Host) error {
		if s.Boots[name].Init.Alive() {
			return fmt.Errorf("%s is on\n  turn it off first: lab shutdown %[1]s", name)
		}
		for _, other := range l.Hosts() {
			if other.name != name && other.addressIn(s) == parsed {
				return fmt.Errorf("%s is the address of %s", parsed, other.name)
			}
		}
		s.Addresses[name] = parsed
		if err := l.save(s); err != nil {
			return err
		}
		return os.WriteFile(hosts[0].path("identity", "etc/hosts"), []byte(hosts[0].hostsFile()), 0o644)
	})
}

func (h *Host) addressIn(s *state) netip.Addr {
	if changed, found := s.Addresses[h.name]; found {
		return changed
	}
	return h.addressOn(h.lab.subnets(0)[0])
}

func (h *Host) hostsFile() string {
	return fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", h.Address(), h.name)
}
