//go:build linux && lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

var etcdNodes = []string{"n4", "n5", "n6"}

// declare returns the line that gives hosts their roles.
func declare(roles map[string][]string) string {
	var nodes []string
	for role, hosts := range roles {
		for _, host := range hosts {
			nodes = append(nodes, fmt.Sprintf("{name: %s, role: %s}", host, role))
		}
	}
	slices.Sort(nodes)
	return "nodes: [" + strings.Join(nodes, ", ") + "]"
}

func haveNoEtcd(c *cluster.Cluster, hosts ...string) cluster.Condition {
	var conditions []cluster.Condition
	for _, host := range hosts {
		conditions = append(conditions, c.On(host).EtcdIsSilent, c.On(host).Succeeds("test ! -e "+layout.EtcdData+"/member; ! ls "+layout.Manifests+" | grep _etcd"))
	}
	return cluster.All(conditions...)
}

// TestStackedToDedicatedAndBack moves three members to three other machines and back, under a steady writer.
func TestStackedToDedicatedAndBack(t *testing.T) {
	beyondCore(t)
	const dedicated = "etcd: {placement: dedicated}"
	c := cluster.Blank(t, lab.Options{Hosts: 6})
	c.Render()
	c.Start()
	mentions(t, c.TryConfiguration(dedicated).Stderr, "no node has the etcd role", "nothing was changed")
	nodes := declare(map[string][]string{"control-plane": masters, "etcd": etcdNodes})
	mentions(t, c.TryConfiguration(dedicated, nodes).Stderr, "node n4 is to hold etcd, and has not joined")
	c.Join(c.Invite(), etcdNodes...)
	c.JoinMasters("n2", "n3")
	writer := c.On("n2").StartWriter()

	mentions(t, c.Reconfigure(dedicated, nodes).Stdout, "give the etcd role to n4, n5, n6", "remove the member of etcd from n1")
	c.Must(c.On("n4").VotersAre(etcdNodes...)(t.Context()))
	c.Eventually("the masters have nothing of etcd", haveNoEtcd(c, masters...))
	c.WaitStatus()

	c.Reconfigure(declare(map[string][]string{"control-plane": masters}))
	c.Must(c.VotersAre(masters...)(t.Context()))
	c.Eventually("the other nodes have nothing of etcd", haveNoEtcd(c, etcdNodes...))
	c.WaitMasters(masters...)
	writer.Finish()
}

// TestDedicatedFromTheStart founds a cluster whose master keeps its members only until an etcd node has joined.
func TestDedicatedFromTheStart(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 3})
	c.RenderFrom("etcd: {placement: dedicated, events: true}")
	c.Start()
	mentions(t, c.Warnings(), "n1 etcd: .*keeps its member")
	writer, event := c.StartWriter(), c.WriteEvent(cluster.EventsEtcdctl)

	c.Join(c.Invite("--role", "etcd"), "n2")
	n2 := c.On("n2")
	c.Eventually("etcd is on n2 alone", cluster.All(n2.VotersAre("n2"), n2.EventsVotersAre("n2"), haveNoEtcd(c, "n1")))
	c.Must(n2.HasEvent(cluster.EventsEtcdctl, event, true)(t.Context()))

	c.JoinMasters("n3")
	c.Must(cluster.All(n2.VotersAre("n2"), haveNoEtcd(c, "n3"))(t.Context()))
	mentions(t, c.Expect(1, "bootstrap", "node", "demote", "n2", "--yes").Stderr, "only voter", "--role etcd")

	c.PowerCutTogether("n1", "n2", "n3")
	c.WaitStatus()

	// With all of etcd at another address, the API cannot tell the masters where it has gone.
	const moved = "192.0.2.42"
	old := n2.Host.Address()
	n2.BootWithAddress(moved)
	readdressed := n2.Begin("bootstrap", "node", "readdress", "--address", moved)
	c.Node("readdress", "--from", old, "--address", moved)
	result := readdressed()
	c.Must(result.Err())
	mentions(t, result.Stderr, "readdress --from "+old+" --address "+moved)
	// The other master follows through the first.
	c.WaitStatus()
	writer.Finish()
}
