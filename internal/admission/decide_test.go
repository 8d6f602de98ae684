package admission

import (
	"bytes"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/roster"
)

var addr = netip.MustParseAddr

func token(groups ...string) Origin {
	return Origin{User: "system:bootstrap:abcdef", Groups: append([]string{"system:bootstrappers", JoinGroup}, groups...)}
}

func kubelet(name string) Origin {
	return Origin{User: NodeUserPrefix + name, Groups: []string{"system:nodes"}}
}

func ask(name, key, address string) Request {
	return Request{Name: name, Key: []byte(key), Address: addr(address), Hostname: "host of " + name}
}

func recordOf(r Request, pending roster.Role) Record {
	return Record{Name: r.Name, Key: r.Key, Address: r.Address, Hostname: r.Hostname, Pending: pending}
}

var (
	master   = ask("m1", "key of m1", "192.0.2.1")
	worker   = ask("w1", "key of w1", "192.0.2.2")
	newcomer = ask("n1", "key of n1", "192.0.2.3")
)

// cluster has a master and a worker, and no Node of the name that is asked for.
func cluster() Known {
	return Known{
		Info:    Info{ServiceCIDRs: []netip.Prefix{netip.MustParsePrefix("10.3.0.0/24")}, PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.2.0.0/16")}},
		Records: []Record{recordOf(master, ""), recordOf(worker, "")},
		Servers: []roster.Server{{Name: master.Name, Key: master.Key, Address: master.Address}},
	}
}

func TestDecide(t *testing.T) {
	promotes := token(RoleGroup(roster.ControlPlane))
	hasNode := func(k *Known) { k.NodeExists = true }
	noRecords := func(k *Known) { k.Records = nil }
	movedMaster, movedWorker := ask("m1", "key of m1", "192.0.2.9"), ask("w1", "key of w1", "192.0.2.9")
	late := token()
	late.Age = MaxAge + 1
	for name, c := range map[string]struct {
		from    Origin
		request Request
		given   func(*Known)
		pending roster.Role
		refusal string
	}{
		"a worker joins":                         {from: token(), request: newcomer},
		"a master joins":                         {from: promotes, request: newcomer, pending: roster.ControlPlane},
		"a token for this name":                  {from: token(NodeGroup("n1")), request: newcomer},
		"a node is named for its own address":    {from: token(), request: ask("192.0.2.3", "new", "192.0.2.3")},
		"a join is repeated":                     {from: token(), request: worker, given: hasNode},
		"a join is repeated with a role":         {from: promotes, request: worker, given: hasNode, pending: roster.ControlPlane},
		"the role has already arrived":           {from: promotes, request: master, given: func(k *Known) { k.Roles = []roster.Role{roster.ControlPlane} }},
		"a worker's token takes no role away":    {from: token(), request: worker, given: func(k *Known) { k.Records[1].Pending = roster.Etcd }, pending: roster.Etcd},
		"a join is repeated from a new address":  {from: token(), request: movedWorker},
		"a node renews":                          {from: kubelet("w1"), request: worker, given: hasNode},
		"a node renews with its Node deleted":    {from: kubelet("w1"), request: worker},
		"a node renews whatever the ranges are":  {from: kubelet("w1"), request: worker, given: func(k *Known) { k.Info.PodCIDRs[0] = netip.MustParsePrefix("192.0.2.0/24") }},
		"a worker moves":                         {from: kubelet("w1"), request: movedWorker, given: hasNode},
		"a master moves":                         {from: kubelet("m1"), request: movedMaster, given: hasNode},
		"a master moves back before the roster":  {from: kubelet("m1"), request: master, given: func(k *Known) { k.Records[0].Address = movedMaster.Address }},
		"the roster stands in for a lost record": {from: kubelet("m1"), request: master, given: noRecords},
		"a node cannot use a token's groups":     {from: Origin{User: "system:node:w1", Groups: append(promotes.Groups, "system:nodes")}, request: worker},

		"an administrator":                     {from: Origin{User: "admin", Groups: []string{"system:masters"}}, request: newcomer, refusal: "neither"},
		"somebody else's bootstrap token":      {from: Origin{User: "system:bootstrap:abcdef", Groups: []string{"system:bootstrappers"}}, request: newcomer, refusal: "neither"},
		"a node's name without its group":      {from: Origin{User: "system:node:w1"}, request: worker, refusal: "neither"},
		"a node resends a master's request":    {from: kubelet("w1"), request: master, refusal: "neither"},
		"a node asks for a second name":        {from: kubelet("w1"), request: newcomer, refusal: "neither"},
		"a token for another name":             {from: token(NodeGroup("n2")), request: newcomer, refusal: "another name"},
		"a token of an unknown role":           {from: token(RoleGroup("king")), request: newcomer, refusal: `"king"`},
		"a token of two roles":                 {from: token(RoleGroup(roster.Etcd), RoleGroup(roster.APIServer)), request: newcomer, refusal: "one role"},
		"an etcd node beside an external etcd": {from: token(RoleGroup(roster.Etcd)), request: newcomer, given: func(k *Known) { k.Info.ExternalEtcd = true }, refusal: "external"},
		"a request that waited too long":       {from: late, request: newcomer, refusal: "too long"},

		"a master's name":                      {from: promotes, request: ask("m1", "new", "192.0.2.9"), given: hasNode, refusal: "bootstrap node remove m1"},
		"a master's name with no Node":         {from: token(), request: ask("m1", "new", "192.0.2.1"), refusal: "is taken"},
		"a master's name with no record":       {from: token(), request: ask("m1", "new", "192.0.2.1"), given: noRecords, refusal: "is taken"},
		"a master's name with no key anywhere": {from: token(), request: master, given: func(k *Known) { k.Records, k.Servers[0].Key = nil, nil }, refusal: "is taken"},
		"a record that the roster contradicts": {from: token(), request: master, given: func(k *Known) { k.Servers[0].Key = []byte("other") }, refusal: "is taken"},
		"a Node with no record":                {from: token(), request: newcomer, given: hasNode, refusal: "is taken"},
		"a damaged record":                     {from: token(), request: worker, given: func(k *Known) { k.Records[1] = Record{Name: "w1"} }, refusal: "no usable record"},
		"a node with a new key":                {from: kubelet("w1"), request: ask("w1", "new", "192.0.2.2"), refusal: "is taken"},
		"a removed node comes back by itself":  {from: kubelet("n1"), request: newcomer, refusal: "no record"},
		"a node that is being removed":         {from: token(), request: worker, given: func(k *Known) { k.Records[1].Remove = true }, refusal: "being removed"},
		"a master's host name":                 {from: promotes, request: newcomer, given: func(k *Known) { k.Records[0].Hostname = newcomer.Hostname }, refusal: "same host name"},
		"a copy of a machine":                  {from: token(), request: ask("n1", "key of w1", "192.0.2.3"), refusal: "key of the node w1"},
		"a name that is a master's address":    {from: token(), request: ask("192.0.2.1", "new", "192.0.2.3"), refusal: "is an address"},
		"a name that no Node can have":         {from: token(), request: ask(strings.Repeat("n", 64), "new", "192.0.2.3"), refusal: "63"},
		"a name that no record can have":       {from: token(), request: newcomer, given: func(k *Known) { k.Reserved = true }, refusal: "another ConfigMap"},

		"a worker's address":                  {from: token(), request: ask("n1", "new", "192.0.2.2"), refusal: "bootstrap node remove w1"},
		"a master's address with no record":   {from: token(), request: ask("n1", "new", "192.0.2.1"), given: noRecords, refusal: "taken by the node m1"},
		"a worker moves to a master's":        {from: kubelet("w1"), request: ask("w1", "key of w1", "192.0.2.1"), refusal: "taken by the node m1"},
		"the address of the API's Service":    {from: kubelet("w1"), request: ask("w1", "key of w1", "10.3.0.1"), refusal: "10.3.0.0/24"},
		"a pod's address":                     {from: token(), request: ask("n1", "new", "10.2.7.7"), refusal: "10.2.0.0/16"},
		"an address of the other family":      {from: token(), request: ask("n1", "new", "2001:db8::3"), refusal: "family"},
		"a token moves a node":                {from: token(), request: movedWorker, given: hasNode, refusal: "readdress"},
		"a token moves a master with no Node": {from: token(), request: movedMaster, refusal: "readdress"},
	} {
		t.Run(name, func(t *testing.T) {
			known := cluster()
			if c.given != nil {
				c.given(&known)
			}
			record, refusal := Decide(c.from, c.request, known)
			if c.refusal != "" {
				if refusal == nil || !strings.Contains(refusal.Reason, c.refusal) {
					t.Errorf("got %+v, %v; want a refusal with %q", record, refusal, c.refusal)
				}
			} else if want := recordOf(c.request, c.pending); refusal != nil || !reflect.DeepEqual(record, want) {
				t.Errorf("got %+v, %v; want %+v", record, refusal, want)
			}
		})
	}
}

// TestNoOrderOfRequestsSharesAnything tries every sequence of three requests by workers and their tokens.
func TestNoOrderOfRequestsSharesAnything(t *testing.T) {
	var requests []Request
	for _, name := range []string{"m1", "a", "b"} {
		for _, key := range []string{"one", "two"} {
			for _, address := range []string{"192.0.2.1", "192.0.2.8", "192.0.2.9"} {
				requests = append(requests, ask(name, key, address))
			}
		}
	}
	admitted := 0
	var explore func(k Known, depth int)
	explore = func(k Known, depth int) {
		for _, r := range requests {
			for _, from := range []Origin{token(), kubelet("a"), kubelet("w1")} {
				record, refusal := Decide(from, r, k)
				if refusal != nil {
					continue
				}
				admitted++
				for _, other := range k.Records {
					sameName := other.Name == record.Name
					if sameName != bytes.Equal(other.Key, record.Key) || !sameName && other.Address == record.Address || record.Pending != "" {
						t.Fatalf("%s got %+v beside %+v", from.User, record, other)
					}
				}
				next := k
				next.Records = append(slices.DeleteFunc(slices.Clone(k.Records), func(other Record) bool { return other.Name == r.Name }), record)
				if again, refusal := Decide(from, r, next); refusal != nil || !reflect.DeepEqual(again, record) {
					t.Fatalf("asking again for %+v gave %+v, %v", record, again, refusal)
				}
				if depth > 1 {
					explore(next, depth-1)
				}
			}
		}
	}
	if explore(cluster(), 3); admitted < 100 {
		t.Errorf("only %d requests were admitted", admitted)
	}
}
