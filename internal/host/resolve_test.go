package host

import (
	"net/netip"
	"os"
	"testing"

	"keelson.dev/keelson/internal/layout"
)

func TestResolveStaysInTheRoot(t *testing.T) {
	root := layout.Root(t.TempDir())
	for link, target := range map[string]string{"etcd": "/data/etcd", "relative": "../../etcd", "loop": "loop"} {
		if err := os.Symlink(target, root.Path(link)); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{"/etcd/wal": "/data/etcd/wal", "/relative": "/data/etcd", "/absent/x": "/absent/x", "/loop": "/loop"} {
		if got := Resolve(root, name); got != root.Path(want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestOthersBeginWithTheChosenInterface(t *testing.T) {
	ip := netip.MustParseAddr
	network := Network{Addresses: []InterfaceAddress{
		{Address: ip("2001:db8::1"), Interface: "eth0"}, {Address: ip("192.0.2.1"), Interface: "eth1"}, {Address: ip("2001:db8::2"), Interface: "eth1"},
	}}
	if choice, err := network.Choose(ip("192.0.2.1"), "", false); err != nil || choice.Others[0] != ip("2001:db8::2") {
		t.Errorf("got %v, %v", choice, err)
	}
}
