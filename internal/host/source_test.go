package host

import (
	"net/netip"
	"testing"
)

func TestChooseSourceIgnoresTheDefaultRouteAndFleetingAddresses(t *testing.T) {
	at := netip.MustParseAddr
	network := Network{
		Interfaces: []string{"eth0", "eth1"},
		Addresses:  []InterfaceAddress{{at("198.51.100.5"), "eth0", false}, {at("192.0.2.12"), "eth1", false}, {at("2001:db8::abc"), "eth1", true}, {at("2001:db8::12"), "eth1", false}},
		Routes:     []Route{{To: netip.MustParsePrefix("0.0.0.0/0"), Interface: "eth0"}},
	}
	for _, c := range [][3]string{{"192.0.2.12", "192.0.2.11", "192.0.2.12"}, {"2001:db8::abc", "2001:db8::11", "2001:db8::12"}} {
		if got, err := network.ChooseSource(at(c[0]), at(c[1])); err != nil || got.Address != at(c[2]) || got.Interface != "eth1" {
			t.Errorf("toward %s: got %+v, %v", c[1], got, err)
		}
	}
}
