//go:build linux && lab

package e2e

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/layout"
)

const withEvents = "etcd: {events: true}"

// freezeEvents stops the member for Events and its baton, so that it neither answers nor is replaced.
const freezeEvents = `etcd=$(pgrep -f '^/usr/local/bin/etcd .*etcd-events'); both="$(ps -o ppid= -p "$etcd") $etcd"; kill -STOP $both; echo $both`

// TestEventsEtcd keeps Events in an etcd of their own, which the API must be able to do without.
func TestEventsEtcd(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, 2, func(c *cluster.Cluster) {
		c.RenderFrom(withEvents)
		c.Start()
		c.Must(c.EventsVotersAre("n1")(t.Context()))
	})

	t.Run("lost, with an API server that starts meanwhile", func(t *testing.T) {
		c := shared.Use(t)
		before := c.WriteEvent(cluster.EventsEtcdctl)
		c.Must(c.HasEvent(cluster.Etcdctl, before, false)(t.Context()))
		writer := c.StartWriter()
		frozen := c.Sh(freezeEvents)
		c.WriteEvent(cluster.Etcdctl)
		c.Diagnose(cluster.Cause{Node: "n1", Component: "etcd-events", Message: "does not answer"})
		writer.Finish()

		c.Run("pkill", "-KILL", "-x", "kube-apiserver")
		c.Eventually("the API server is back, and passes all its checks", c.Succeeds("kubectl get --raw /readyz"))
		c.NewDeploymentGetsPod(cluster.Ready)

		c.Sh("kill -CONT " + frozen)
		c.WriteEvent(cluster.EventsEtcdctl)
		c.Must(c.HasEvent(cluster.EventsEtcdctl, before, true)(t.Context()))
		c.WaitStatus()
	})

	t.Run("log gone", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		c.PowerCut()
		c.Sh("rm -rf " + layout.EventsData + "/member/wal; pkill -KILL -f '^/usr/local/bin/etcd .*etcd-events' || true")
		writer.WaitForWrite()
		c.WriteEvent(cluster.EventsEtcdctl)
		// An API server that has compacted before crashes on an etcd without this key.
		mentions(t, c.Run(cluster.EventsEtcdctl("get", "compact_rev_key")...), "compact_rev_key")
		c.WaitStatus()
		writer.Finish()
	})

	t.Run("members come and go with the main ones", func(t *testing.T) {
		c := shared.Use(t)
		event := c.WriteEvent(cluster.EventsEtcdctl)
		c.JoinMasters("n2")
		c.Must(cluster.All(c.EventsVotersAre("n1", "n2"), c.On("n2").HasEvent(cluster.EventsEtcdctl, event, true))(t.Context()))

		writer := c.StartWriter()
		c.PowerCutTogether("n1", "n2")
		c.Eventually("the Event has survived", func(ctx context.Context) error {
			_, err := c.Core.Events(metav1.NamespaceDefault).Get(ctx, event, metav1.GetOptions{})
			return err
		})
		c.WaitStatus()
		writer.Finish()

		c.Node("demote", "n2", "--yes")
		c.Must(cluster.All(c.EventsVotersAre("n1"), c.HasEvent(cluster.EventsEtcdctl, event, true))(t.Context()))
		c.On("n2").Sh("test ! -e " + layout.EventsData + "/member")
		c.WaitStatus()
	})

	t.Run("switched off and on", func(t *testing.T) {
		c := shared.Use(t)
		c.Reconfigure()
		c.WriteEvent(cluster.Etcdctl)
		c.Eventually("nothing is left of it", c.Succeeds("test ! -e "+layout.EventsData+"/member; ! ls "+layout.Manifests+" | grep etcd-events"))
		// The asset directory still asks for it.
		c.Start()
		same(t, "its DaemonSet", kubeSystem(c, "get", "daemonset", "etcd-events", "--ignore-not-found"), "")
		c.WaitStatus()
		c.Reconfigure(withEvents)
		c.Must(c.EventsVotersAre("n1")(t.Context()))
		c.WriteEvent(cluster.EventsEtcdctl)
		c.WaitStatus()
	})
}
