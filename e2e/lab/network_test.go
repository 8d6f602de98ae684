//go:build linux && lab

package lab_test

import (
	"context"
	"net"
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
