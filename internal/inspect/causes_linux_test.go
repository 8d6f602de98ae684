package inspect

import (
	"net/netip"
	"testing"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

func TestRemedyForAnAddress(t *testing.T) {
	own := netip.MustParseAddr("192.0.2.11")
	for _, test := range []struct {
		assigned, usual, remedy string
		hazards                 int
	}{
		{assigned: "192.0.2.11/24"},
		{"192.0.2.21/24", "198.51.100.5", "bootstrap node readdress --address 192.0.2.21", 1},
		{"198.51.100.5/24", "198.51.100.5", "bootstrap node readdress --address 198.51.100.5", 1},
		{assigned: "127.0.0.1/8", hazards: 1},
	} {
		usual, _ := netip.ParseAddr(test.usual)
		got := addressHazardsAmong(own, []netip.Prefix{netip.MustParsePrefix(test.assigned)}, func() netip.Addr { return usual })
		if len(got) != test.hazards || len(got) > 0 && got[0].Remedy != test.remedy {
			t.Errorf("with %s: %+v", test.assigned, got)
		}
	}
}

func TestRemedyForALostLog(t *testing.T) {
	root := layout.Root(t.TempDir())
	node := Node{Root: root, HostRoot: root}
	values := nodestate.Node{Name: "n2", Etcd: &nodestate.Member{ID: 2}}
	if got := node.logHazards(values); len(got) > 0 {
		t.Errorf("a new learner has %+v", got)
	}
	values.Etcd.HasRun = true
	voters := []string{"192.0.2.11:2379", "192.0.2.12:2379", "192.0.2.13:2379"}
	for count, remedy := range map[int]string{1: "", 2: "", 3: "bootstrap node demote n2 --yes && bootstrap node promote n2"} {
		if err := nodestate.EndpointsFile(root).Write(nodestate.Endpoints{Etcd: voters[:count]}); err != nil {
			t.Fatal(err)
		}
		if got := node.logHazards(values); len(got) != 1 || got[0].Remedy != remedy {
			t.Errorf("with %d voters: %+v", count, got)
		}
	}
}
