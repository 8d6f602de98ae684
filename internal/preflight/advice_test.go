package preflight

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/host"
)

func TestAddress(t *testing.T) {
	addresses := []host.InterfaceAddress{
		{Address: netip.MustParseAddr("192.0.2.11"), Interface: "eth0"}, {Address: netip.MustParseAddr("198.51.100.11"), Interface: "eth1"},
	}
	routes := []host.Route{{To: netip.MustParsePrefix("0.0.0.0/0"), Interface: "eth0"}}
	for _, c := range []struct {
		network    host.Network
		iface      string
		level      Level
		mentioning string
	}{
		{host.Network{Addresses: addresses[:1], Routes: routes}, "", OK, "192.0.2.11 on eth0"},
		{host.Network{Addresses: addresses, Routes: routes}, "", Handled, "and not 198.51.100.11 on eth1"},
		{host.Network{Addresses: addresses, Routes: routes}, "eth1", OK, "uses 198.51.100.11"},
		{host.Network{Addresses: addresses, Routes: routes}, "eth7", Warning, `no interface "eth7"`},
		{host.Network{Addresses: addresses}, "", Warning, "no IPv4 default route"},
	} {
		c.network.Interfaces = []string{"eth0", "eth1"}
		if got := Address(Facts{Network: &c.network}, Want{}, c.iface); got.Level != c.level || !strings.Contains(got.Message, c.mentioning) {
			t.Errorf("want %s, %q; got %+v", c.level, c.mentioning, got)
		}
	}
}

func TestMissingProgramsGiveAdviceAndNoCommand(t *testing.T) {
	got := Programs(errors.New("cannot find them\n  /usr/bin lacks proxy"))
	if got.Level != Warning || got.Fix != "# cannot find them\n# /usr/bin lacks proxy" {
		t.Errorf("got %+v", got)
	}
}
