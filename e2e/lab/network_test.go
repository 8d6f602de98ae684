//go:build linux && lab

package lab_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/lab"
)

func serve(t *testing.T, h *lab.Host) {
	t.Helper()
	sh(t, h, "systemd-run busybox httpd -f -p 8080")
	eventually(t, h.Name()+" listens", dials(t, h, "localhost", time.Second))
}

func dials(t *testing.T, from *lab.Host, to string, patience time.Duration) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		conn, err := from.DialContext(ctx, "tcp", net.JoinHostPort(to, "8080"))
		if err == nil {
			conn.Close()
		}
		return err
	}
}

func TestPartitionAndHeal(t *testing.T) {
	l := up(t, lab.Options{Hosts: 3})
	n1, n2, n3 := l.Host("n1"), l.Host("n2"), l.Host("n3")
	serve(t, n1)
	reaches := func(h *lab.Host) func() error { return dials(t, h, n1.Address(), time.Second) }
	eventually(t, "n3 reaches n1", reaches(n3))

	must(t, l.Partition(t.Context(), "n1", "n2"))
	eventually(t, "n2 reaches n1, on its own side", reaches(n2))
	if reaches(n3)() == nil {
		t.Error("n3 reaches n1 across the partition")
	}

	// An open connection keeps n1's old network namespace alive, which must not matter.
	conn, err := n1.DialContext(t.Context(), "tcp", "127.0.0.1:8080")
	must(t, err)
	defer conn.Close()
	must(t, l.Cut(t.Context(), "n1"))
	must(t, l.Boot(t.Context(), "n1"))
	serve(t, n1)
	if reaches(n3)() == nil {
		t.Error("a reboot ended the partition")
	}

	must(t, l.Heal(t.Context()))
	eventually(t, "n3 reaches n1 again", reaches(n3))
}

func TestNoRouteOut(t *testing.T) {
	l := up(t, lab.Options{})
	const routes = "ip -4 route show | cut -d' ' -f1-5; ip -6 route show default"
	expect(t, l.Host("n1"), routes, "default via 192.0.2.1 dev eth0\n192.0.2.0/24 dev eth0 proto kernel")

	interfaces, destinations, err := l.SwitchTables()
	must(t, err)
	if interfaces != "lo br0 n1" || destinations != "192.0.2.0/24 fe80::/64" && destinations != "192.0.2.0/24" {
		t.Errorf("the switch has the interfaces %q and routes to %q", interfaces, destinations)
	}
}

func TestFamiliesAndSecondInterface(t *testing.T) {
	for families, want := range map[lab.Families]struct{ addresses, routes, resolver string }{
		lab.IPv4:      {"eth0 192.0.2.11/24\neth1 198.51.100.11/24", "192.0.2.1 eth0", lab.Gateway},
		lab.IPv6:      {"eth0 2001:db8::11/64\neth1 2001:db8:1::11/64", "2001:db8::1 eth0", lab.Gateway6},
		lab.DualStack: {"eth0 192.0.2.11/24\neth0 2001:db8::11/64\neth1 198.51.100.11/24\neth1 2001:db8:1::11/64", "192.0.2.1 eth0\n2001:db8::1 eth0", lab.Gateway},
	} {
		t.Run(string(families), func(t *testing.T) {
			l := up(t, lab.Options{Hosts: 2, Families: families, SecondInterface: true})
			n1, n2 := l.Host("n1"), l.Host("n2")
			addresses := slices.Concat(n1.Addresses("eth0"), n1.Addresses("eth1"))
			reachesAll := func() {
				for _, address := range addresses {
					eventually(t, "n2 reaches "+address, dials(t, n2, address, time.Second))
				}
			}
			serve(t, n1)
			reachesAll()

			must(t, l.Partition(t.Context(), "n1"))
			must(t, l.Cut(t.Context(), "n1"))
			must(t, l.Boot(t.Context(), "n1"))
			serve(t, n1)
			expect(t, n1, `ip -o address show scope global | tr -s ' ' | cut -d' ' -f2,4`, want.addresses)
			expect(t, n1, `(ip -4 route show default; ip -6 route show default) | cut -d' ' -f3,5`, want.routes)
			expect(t, n1, "head -1 /etc/resolv.conf", "nameserver "+want.resolver)
			expect(t, n1, "cat /proc/sys/net/ipv6/conf/all/forwarding", "0")
			for _, address := range addresses {
				if dials(t, n2, address, 300*time.Millisecond)() == nil {
					t.Errorf("n2 reaches %s across the partition", address)
				}
			}
			must(t, l.Heal(t.Context()))
			reachesAll()

			_, destinations, err := l.SwitchTables()
			must(t, err)
			for _, destination := range strings.Fields(destinations) {
				if !slices.Contains([]string{"192.0.2.0/24", "2001:db8::/64", "fe80::/64"}, destination) {
					t.Errorf("the switch has a route to %s", destination)
				}
			}
		})
	}
}
