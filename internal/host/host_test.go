package host

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	ip := netip.MustParseAddr
	routed := Network{
		Interfaces: []string{"eth0", "eth1", "cni0"},
		Addresses: []InterfaceAddress{
			{ip("198.18.0.1"), "cni0", false}, {ip("192.0.2.11"), "eth0", false}, {ip("203.0.113.5"), "eth1", false},
			{ip("2001:db8::99"), "eth0", true}, {ip("2001:db8::1"), "eth0", false},
		},
		Routes: []Route{
			{To: netip.MustParsePrefix("0.0.0.0/0"), Interface: "eth0", Metric: 200},
			{To: netip.MustParsePrefix("0.0.0.0/0"), Interface: "eth1", Metric: 100},
		},
	}
	unrouted := Network{Interfaces: routed.Interfaces, Addresses: routed.Addresses}
	for _, c := range []struct {
		network Network
		address netip.Addr
		iface   string
		ipv6    bool
		want    string
	}{
		{network: routed, want: "203.0.113.5 eth1 [192.0.2.11 2001:db8::1]"},
		{network: routed, iface: "eth0", want: "192.0.2.11 eth0"},
		{network: routed, address: ip("::ffff:192.0.2.11"), want: "192.0.2.11 eth0"},
		{network: routed, ipv6: true, want: "2001:db8::1 eth0"},
		{network: routed, address: ip("192.0.2.99"), want: "192.0.2.99 is not an address"},
		{network: routed, address: ip("192.0.2.11"), iface: "eth1", want: "192.0.2.11 is not an address"},
		{network: routed, iface: "eth9", want: `there is no interface "eth9"`},
		{network: routed, iface: "eth1", ipv6: true, want: "eth1 has no usable IPv6"},
		{network: unrouted, want: "there is no IPv4 default route"},
		{want: "no interface has"},
	} {
		choice, err := c.network.Choose(c.address, c.iface, c.ipv6)
		got := fmt.Sprintln(choice.Address, choice.Interface, choice.Others)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestMountsBelow(t *testing.T) {
	table := "1 0 8:1 / /k rw\n2 1 8:1 / /k/a\\040b rw\n3 2 8:1 / /k/a\\040b/c rw\n4 0 8:1 / /kk/d rw\n"
	if got := mountsBelow(table, "/k"); !slices.Equal(got, []string{"/k/a b/c", "/k/a b"}) {
		t.Errorf("got %q", got)
	}
}

func TestNodeName(t *testing.T) {
	if name, err := nodeName("N1.Example.com"); name != "n1.example.com" || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
	if _, err := nodeName("my_host"); err == nil {
		t.Error("an underscore passed")
	}
}
