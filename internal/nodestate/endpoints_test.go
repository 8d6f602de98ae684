package nodestate

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"
)

func TestMovedChangesOneServer(t *testing.T) {
	from, to, other := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.9"), netip.MustParseAddr("192.0.2.11")
	before := Endpoints{API: []string{"192.0.2.1:6443", "192.0.2.11:6443"}, Etcd: []string{"192.0.2.11:2379", "192.0.2.1:2379"}}
	after := before.Moved(from, to)
	if want := (Endpoints{API: []string{"192.0.2.9:6443", "192.0.2.11:6443"}, Etcd: []string{"192.0.2.11:2379", "192.0.2.9:2379"}}); !reflect.DeepEqual(after, want) {
		t.Errorf("got %v", after)
	}
	if got := before.Others(Node{Address: from}); !slices.Equal(got, []netip.Addr{other}) {
		t.Errorf("the others are %v", got)
	}
}
