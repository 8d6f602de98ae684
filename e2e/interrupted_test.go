//go:build linux && lab

package e2e

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// TestInterruptedStart stops start again and again on one host. Each run has to get past the step at which
// the one before was stopped, and the last has to finish.
func TestInterruptedStart(t *testing.T) {
	beyondCore(t)

	t.Run("killed at each step", func(t *testing.T) {
		c := cluster.Blank(t, lab.Options{})
		c.Render()
		for number, steps := 1, 1; number <= steps; number++ {
			for _, after := range []time.Duration{0, time.Second} {
				step := c.Interrupt(cluster.Interruption{Step: func(s cluster.Step) bool { return s.Number >= number }, After: after})
				t.Logf("killed up to %s into %s", after, step)
				steps = step.Of
			}
		}
		finishesTheSameCluster(t, c)
	})

	t.Run("power cut at three steps", func(t *testing.T) {
		c := cluster.Blank(t, lab.Options{})
		c.Render()
		for _, at := range []cluster.Interruption{
			{Step: func(s cluster.Step) bool { return s.Number >= s.Of/3 }, After: 300 * time.Millisecond},
			{Step: func(s cluster.Step) bool { return s.Number > s.Of/2 }, After: 2 * time.Second},
			{Step: func(s cluster.Step) bool { return s.Number >= s.Of-2 }, After: 3 * time.Second},
		} {
			at.Cut = true
			t.Logf("cut up to %s into %s", at.After, c.Interrupt(at))
			c.Boot()
		}
		finishesTheSameCluster(t, c)
	})
}

func finishesTheSameCluster(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	lastRun := time.Now().Truncate(time.Second)
	t.Logf("the last run:\n%s", c.Start().Stderr)
	c.Must(c.Healthy(t.Context()))
	nothingTemporaryIsLeft(t, c)

	c.Run("cmp", cluster.Assets+"/tls/ca.key", "/etc/kubernetes/pki/ca.key")
	namespace, err := c.Core.Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	c.Must(err)
	if !namespace.CreationTimestamp.Time.Before(lastRun) {
		t.Errorf("the last run founded a new cluster: kube-system was created at %s", namespace.CreationTimestamp)
	}
	if members := etcdctl(c, "member", "list"); strings.Contains(members, "\n") {
		t.Errorf("etcd has more than one member:\n%s", members)
	}
	c.NewDeploymentGetsPod(cluster.Ready)
}
