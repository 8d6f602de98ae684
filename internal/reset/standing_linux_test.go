package reset

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

func TestWarnings(t *testing.T) {
	own, other := "192.0.2.11:6443", "192.0.2.12:6443"
	voter := &nodestate.Member{ID: 1, HasRun: true}
	for name, c := range map[string]struct {
		member  *nodestate.Member
		servers []string
		members []etcd.Member
		want    string
	}{
		"only master":       {voter, []string{own}, nil, ""},
		"worker":            {nil, []string{other}, nil, "cannot join again"},
		"one of three":      {voter, []string{own, other}, []etcd.Member{{ID: 1}, {ID: 2}, {ID: 3}}, "count it as failed"},
		"one of two":        {voter, []string{own, other}, []etcd.Member{{ID: 1}, {ID: 2}, {ID: 3, Learner: true}}, "lose its quorum"},
		"removed while off": {voter, []string{own, other}, []etcd.Member{{ID: 2}}, "cannot join again"},
		"etcd is silent":    {voter, []string{own, other}, nil, "may still be a voter"},
	} {
		root := layout.Root(t.TempDir())
		node := nodestate.Node{Name: "n1", Address: netip.MustParseAddr("192.0.2.11"), Etcd: c.member}
		if err := errors.Join(nodestate.NodeFile(root).Write(node), nodestate.EndpointsFile(root).Write(nodestate.Endpoints{API: c.servers})); err != nil {
			t.Fatal(err)
		}
		got := strings.Join(warnings(root, func([]string) ([]etcd.Member, error) {
			if c.members == nil {
				return nil, errors.New("no answer")
			}
			return c.members, nil
		}), "")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
