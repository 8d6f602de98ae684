package selfhost

import (
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/nodestate"
)

func TestAddressesThatANodeCannotMoveTo(t *testing.T) {
	master := nodestate.Node{Address: netip.MustParseAddr("192.0.2.11")}
	worker := nodestate.Node{Address: netip.MustParseAddr("192.0.2.14"), Components: nodestate.WorkerComponents()}
	listed := nodestate.Endpoints{API: []string{"192.0.2.11:6443", "192.0.2.12:6443"}, Etcd: []string{"192.0.2.13:2379"}}
	for _, test := range []struct {
		node               nodestate.Node
		listed             nodestate.Endpoints
		to, iface, refusal string
	}{
		{master, listed, "192.0.2.21", "eth0", ""},
		{master, listed, "192.0.2.11", "eth0", ""},
		{master, listed.Moved(master.Address, netip.MustParseAddr("192.0.2.21")), "192.0.2.21", "eth0", ""},
		{master, listed, "192.0.2.13", "eth0", "another server"},
		{worker, listed, "192.0.2.12", "eth0", "another server"},
		{worker, listed, "10.2.0.1", "cni0", "pod network"},
		{master, listed, "10.2.0.0", "flannel.1", "pod network"},
	} {
		err := refuseAddress(test.node, test.listed, host.Choice{Address: netip.MustParseAddr(test.to), Interface: test.iface})
		if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("from %s to %s: got %v, want %q", test.node.Address, test.to, err, test.refusal)
		}
	}
}

func TestResetIsNotAdvisedForANodeThatWorked(t *testing.T) {
	for _, touched := range []bool{false, true} {
		for _, worked := range []bool{false, true} {
			if got := (&operation{touched: touched, worked: worked}).aftermath(); strings.Contains(got, "bootstrap reset") != (touched && !worked) {
				t.Errorf("touched %t, worked %t: %s", touched, worked, got)
			}
		}
	}
}
