//go:build linux && lab

package lab_test

import (
	"testing"
	"time"

	"keelson.dev/keelson/e2e/lab"
)

func TestReaddressAndWipe(t *testing.T) {
	const address = "192.0.2.112"
	l := up(t, lab.Options{Hosts: 2})
	n1, n2 := l.Host("n1"), l.Host("n2")
	if l.Readdress(t.Context(), "n2", address) == nil {
		t.Error("a host that is on was given another address")
	}
	must(t, n2.WriteFile(t.Context(), "/root/kept", []byte("yes"), 0o600))
	machineID := sh(t, n2, "cat /etc/machine-id")
	must(t, l.Cut(t.Context(), "n2"))
	for _, bad := range []string{n1.Address(), lab.Gateway, "192.0.2.0", "192.0.2.255", "198.51.100.1", "n2"} {
		if l.Readdress(t.Context(), "n2", bad) == nil {
			t.Errorf("a host was given the address %s", bad)
		}
	}

	must(t, l.Readdress(t.Context(), "n2", address))
	must(t, l.Boot(t.Context(), "n2"))
	expect(t, n2, "cat /root/kept", "yes")
	expect(t, n2, "grep -w n2 /etc/hosts", address+" n2")

	must(t, l.Wipe(t.Context(), "n2"))
	must(t, l.Boot(t.Context(), "n2"))
	sh(t, n2, "test ! -e /root/kept")
	if sh(t, n2, "cat /etc/machine-id") == machineID {
		t.Error("a wiped host has its old machine ID")
	}
	if n2.Address() != address {
		t.Errorf("the address is %s", n2.Address())
	}
	serve(t, n2)
	eventually(t, "n1 reaches n2 at its new address", dials(t, n1, address, time.Second))
}
