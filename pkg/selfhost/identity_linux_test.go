package selfhost

import (
	"net/netip"
	"slices"
	"testing"

	"keelson.dev/keelson/internal/nodestate"
)

func TestDualStackNeedsBothFamilies(t *testing.T) {
	node := nodestate.Node{Address: netip.MustParseAddr("192.0.2.1"), OtherAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.2")}}
	if _, err := kubeletAddresses(node, true); err == nil {
		t.Error("one family passed for two")
	}
	node.OtherAddresses = append(node.OtherAddresses, netip.MustParseAddr("2001:db8::1"))
	if got, err := kubeletAddresses(node, true); err != nil || !got[1].Is6() {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUnion(t *testing.T) {
	if got := union([]string{"b", "a"}, []string{"a", "c"}); !slices.Equal(got, []string{"b", "a", "c"}) {
		t.Errorf("got %q", got)
	}
}
