package host

import (
	"errors"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestInAnEmptyNetworkNamespace(t *testing.T) {
	runtime.LockOSThread() // never unlocked, so the thread and its namespace end with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skipf("needs root: %v", err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "test0"}}
	must(netlink.LinkAdd(link))
	address, err := netlink.ParseAddr("192.0.2.11/24")
	must(err)
	must(netlink.AddrAdd(link, address))
	must(netlink.LinkSetUp(link))
	must(netlink.RouteAdd(&netlink.Route{LinkIndex: link.Index, Gw: []byte{192, 0, 2, 1}}))
	choice, err := ChooseAddress(netip.Addr{}, "", false)
	if err != nil || choice.Address.String() != "192.0.2.11" || choice.Reason != "which has the default route" {
		t.Errorf("ChooseAddress = %+v, %v", choice, err)
	}
	must(DeleteInterface("test0"))
	must(DeleteInterface("test0"))
	if network, err := ReadNetwork(); err != nil || slices.Contains(network.Interfaces, "test0") {
		t.Errorf("after deletion: %+v, %v", network, err)
	}

	must(changeNFTable(unix.NFT_MSG_NEWTABLE, unix.NFPROTO_IPV6, "ours"))
	must(changeNFTable(unix.NFT_MSG_NEWTABLE, unix.NFPROTO_IPV6, "theirs"))
	must(DeleteNFTable("ours"))
	if err := changeNFTable(unix.NFT_MSG_DELTABLE, unix.NFPROTO_IPV6, "ours"); !errors.Is(err, unix.ENOENT) {
		t.Errorf("the table is still there: %v", err)
	}
	must(changeNFTable(unix.NFT_MSG_DELTABLE, unix.NFPROTO_IPV6, "theirs"))
}
