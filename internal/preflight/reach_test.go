package preflight

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/nodestate"
)

func TestReach(t *testing.T) {
	servers := nodestate.Endpoints{API: []string{"192.0.2.11:6443", "192.0.2.12:6443"}, Etcd: []string{"192.0.2.11:2379", "192.0.2.12:2379"}}
	for _, c := range []struct {
		node, closed string
		want         []Level
	}{
		{"192.0.2.13", "nothing", []Level{OK, OK, OK}},
		{"192.0.2.13", "192.0.2.12", []Level{Warning, Warning, Warning}},
		{"192.0.2.13", ":2380", []Level{OK, OK, Failure}},
		{"192.0.2.11", "192.0.2.11", []Level{OK, OK, OK}},
		{"192.0.2.11", "192.0.2.12", []Level{Warning, Warning, Warning}},
	} {
		var got []Level
		for _, finding := range reach(nodestate.Node{Address: netip.MustParseAddr(c.node)}, servers, func(address string) error {
			if strings.Contains(address, c.closed) {
				return errors.New("connection refused")
			}
			return nil
		}) {
			got = append(got, finding.Level)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("from %s with %s closed: got %v", c.node, c.closed, got)
		}
	}
}
