//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/layout"
)

// Three masters in three zones, an API-only node n4 in the first, and a worker n5 in the second.
const zonedNodes = `nodes:
  - {name: n1, role: control-plane, zone: a}
  - {name: n2, role: control-plane, zone: b}
  - {name: n3, role: control-plane, zone: c}
  - {name: n4, role: api, zone: a}
  - {name: n5, zone: b}`

const etcdBalancer = `defaults
  mode tcp
  timeout connect 1s
  timeout client 1h
  timeout server 1h
listen etcd
  bind :2379
  server n1 192.0.2.11:2379
  server n2 192.0.2.12:2379
  server n3 192.0.2.13:2379
`

// TestZonesAndAPIOnlyNode spreads a cluster over three zones, and gives it an API server that has no etcd beside it.
func TestZonesAndAPIOnlyNode(t *testing.T) {
	beyondCore(t)
	all := []string{"n1", "n2", "n3", "n4", "n5"}
	shared := cluster.ShareHosts(t, len(all), func(c *cluster.Cluster) {
		c.RenderFrom(zonedNodes)
		c.Start()
		c.Join(c.Invite(), "n5")
		mentions(t, c.Warnings(), `losing zone a \(n1\) would cost etcd its quorum`)
		c.JoinMasters("n2", "n3")
		c.Join(c.Invite("--role", "api"), "n4")
	})

	t.Run("proxies prefer their zone, and CoreDNS is spread", func(t *testing.T) {
		c := shared.Use(t)
		same(t, "the zones", c.Kubectl("get", "nodes", "-o", `jsonpath={..labels.topology\.kubernetes\.io/zone}`), "a b c a b")
		same(t, "the warnings about zones", strings.Join(slices.DeleteFunc(strings.Split(c.Warnings(), "\n"), func(w string) bool { return !matches(w, "zone") }), ""), "")
		c.Eventually("the worker's new connections stay in its zone", c.On("n5").Succeeds(
			"kubectl --kubeconfig "+layout.KubeletKubeconfig+" get --raw /api | grep -F "+c.Lab.Host("n2").Address()))
		c.Eventually("CoreDNS is in two zones", func(ctx context.Context) error {
			pods, err := c.Core.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
			if err != nil {
				return err
			}
			zone := map[string]string{"n1": "a", "n2": "b", "n3": "c", "n4": "a", "n5": "b"}
			if p := pods.Items; len(p) != 2 || zone[p[0].Spec.NodeName] == zone[p[1].Spec.NodeName] {
				return fmt.Errorf("%s", kubeSystem(c, "get", "pods", "-l", "k8s-app=kube-dns", "-o", "wide"))
			}
			return nil
		})
	})

	t.Run("each zone's member is cut in turn", func(t *testing.T) {
		c := shared.Use(t).On("n4")
		c.Must(cluster.All(c.EtcdIsSilent, c.On("n1").VotersAre(masters...))(t.Context()))
		writer := c.Direct().StartWriter()
		// The second cut takes the whole of zone b.
		for _, hosts := range [][]string{{"n1"}, {"n2", "n5"}, {"n3"}} {
			caller := c.Direct().StartCaller()
			c.CutTogether(hosts...)
			writer.WaitForWrite()
			writer.WaitForWrite()
			if len(hosts) > 1 {
				c.Eventually("the cluster has seen the zone go", c.Succeeds("kubectl wait --for=condition=Ready=Unknown node/n2 node/n5 --timeout=0"))
				c.NewDeploymentGetsPod(cluster.Ready)
			}
			caller.Finish()
			c.BootTogether(hosts...)
			c.Eventually("the member is back", c.On(hosts[0]).Succeeds(strings.Join(cluster.Etcdctl("endpoint", "health"), " ")))
		}
		c.PowerCutTogether(all...)
		writer.WaitForWrite()
		c.WaitStatus()
		writer.Finish()
	})

	t.Run("etcd through a load balancer", func(t *testing.T) {
		c := shared.Use(t)
		n4, n5 := c.On("n4"), c.On("n5")
		balancer := n5.Host.Address() + ":2379"
		n5.WriteFile("/root/etcd.cfg", etcdBalancer)
		n5.Run("systemd-run", "--collect", "--unit", "etcd-balancer", "haproxy", "-f", "/root/etcd.cfg")
		c.Reconfigure(zonedNodes, "etcd: {endpoint: "+balancer+"}")
		c.Eventually("the members' certificates have the balancer's address", c.Succeeds(
			strings.Replace(strings.Join(cluster.Etcdctl("endpoint", "health"), " "), "127.0.0.1:2379", balancer, 1)))

		n4.Eventually("the node has taken the balancer", n4.Succeeds("grep -F "+balancer+" "+layout.State+"/endpoints.json"))
		// From here on, the balancer is its only way to etcd.
		n4.Sh(`nft 'add table inet lab; add chain inet lab out {type filter hook output priority 0;}; ` +
			`add rule inet lab out ip daddr 192.0.2.11-192.0.2.13 tcp dport 2379 reject with tcp reset'`)
		writer := n4.Direct().StartWriter()
		n4.Run("nft", "delete", "table", "inet", "lab")
		n5.Run("systemctl", "stop", "etcd-balancer")
		writer.WaitForWrite()
		writer.Finish()
		c.Reconfigure(zonedNodes)
	})

	t.Run("the API-only node leaves the proxies' lists", func(t *testing.T) {
		c := shared.Use(t)
		listed := "grep -F " + c.Lab.Host("n4").Address() + ":6443 " + layout.State + "/endpoints.json"
		c.On("n5").Sh(listed)
		c.Node("demote", "n4", "--yes")
		c.On("n5").Sh("! " + listed)
		c.WaitStatus()
	})
}
