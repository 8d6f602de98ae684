package preflight

import (
	"strings"
	"testing"

	"keelson.dev/keelson/internal/host"
)

func TestFamilies(t *testing.T) {
	for _, row := range []struct {
		provider string
		second   host.InterfaceAddress
		level    Level
	}{
		{"flannel", host.InterfaceAddress{Address: ip("2001:db8::5"), Interface: "eth0"}, OK},
		{"flannel", host.InterfaceAddress{Address: ip("2001:db8::5"), Interface: "eth0", Fleeting: true}, Failure},
		{"flannel", host.InterfaceAddress{Address: ip("2001:db8::5"), Interface: "eth1"}, Failure},
		{"canal", host.InterfaceAddress{Address: ip("2001:db8::5"), Interface: "eth1"}, Failure},
		{"calico", host.InterfaceAddress{Address: ip("2001:db8::5"), Interface: "eth1"}, Warning},
		{"none", host.InterfaceAddress{Address: ip("198.51.100.5"), Interface: "eth1"}, Failure},
	} {
		f, w := ready(Debian)
		w.Provider, w.Address, w.PodRanges = row.provider, ip("192.0.2.5"), append(w.PodRanges, prefix("fd00::/56"))
		f.Network.Interfaces = []string{"eth0", "eth1"}
		f.Network.Addresses = []host.InterfaceAddress{{Address: w.Address, Interface: "eth0"}, row.second}
		if got := judgeFamilies(f, w); got.Level != row.level {
			t.Errorf("%s with %v: got %+v, want %s", row.provider, row.second, got, row.level)
		}
	}
}

func TestCalicoNeeds(t *testing.T) {
	f, w := ready(Debian)
	w.Provider, f.CNI.Configs = "canal", []string{"10-canal.conflist"}
	if got := judgeCNIConfig(f, w); got.Level != OK {
		t.Errorf("with its own configuration: %+v", got)
	}
	f.CNI.Configs = []string{"10-calico.conflist"}
	if got := judgeCNIConfig(f, w); got.Level != Failure {
		t.Errorf("with another that comes first: %+v", got)
	}
	f.Listeners[9099] = "exporter (process 7)"
	if got := judgePorts(f, w); got.Level != Failure || !strings.Contains(got.Message, "Calico") {
		t.Errorf("with its port taken: %+v", got)
	}
}

func TestPortsOfAnotherClustersPodsAreLeftToReset(t *testing.T) {
	f := Facts{Leftovers: []string{"/etc/kubernetes/admin.conf"}}
	f.Listeners = map[int]string{2379: "etcd (process 4)", 2380: "etcd (process 4)", 6443: "nginx (process 9)"}
	got := judgePorts(f, Want{Ports: ServerPorts(true, false)})
	if got.Level != Failure || strings.Count(got.Fix, "bootstrap reset") != 1 || strings.Contains(got.Fix, ":2379") || !strings.Contains(got.Fix, ":6443") {
		t.Errorf("got %+v", got)
	}
}
