package proxy

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/internal/nodestate"
)

func TestEventsGoToTheMainEtcdOnlyWhileTheirOwnIsDown(t *testing.T) {
	own, main, now := []string{"192.0.2.1:2382"}, []string{"192.0.2.1:2379"}, time.Now()
	events := newEventsPool(time.Second, NewPool("etcd", time.Second, nil))
	expect := func(when string, members []string, after time.Duration, borrows bool) {
		t.Helper()
		now = now.Add(after)
		events.setServers(members, main, now)
		if listed, _ := events.knows(main[0]); listed != borrows {
			t.Fatalf("%s: the main etcd is listed: %t", when, listed)
		}
	}
	expect("at a boot", own, 0, false)
	expect("when none has come up", own, eventsPatience, true)
	events.servers[0].ready = true
	expect("when one is ready", own, time.Second, false)
	events.servers[0].ready = false
	expect("in a hand-over", own, eventsPatience/2, false)
	expect("in an outage", own, eventsPatience/2, true)
	expect("with no member at all", nil, 0, true)
}

func TestTheOwnZoneComesBeforeTheOthers(t *testing.T) {
	servers := []string{"192.0.2.1:6443", "192.0.2.2:6443", "192.0.2.3:6443", "192.0.2.4:6443"}
	near := []netip.Addr{netip.MustParseAddr("192.0.2.3")}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		got := preferred(nodestate.Node{Name: name, Address: netip.MustParseAddr("192.0.2.2")}, near, servers)
		if !slices.Equal(got[:2], servers[1:3]) {
			t.Errorf("%s has the order %v", name, got)
		}
	}
}
