//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// TestApply changes a running cluster through its configuration.
func TestApply(t *testing.T) {
	beyondCore(t)
	shared := cluster.Share(t, nil)

	t.Run("stored configuration", func(t *testing.T) {
		c := shared.Use(t)
		before, stored := clusterState(c), storedConfig(c)
		mentions(t, stored, "kind: Cluster", lab.PodCIDR, lab.ServiceCIDR)
		applyConfig(t, c, 0, stored)
		same(t, "after applying what is stored", clusterState(c), before)
	})

	t.Run("dry run", func(t *testing.T) {
		c := shared.Use(t)
		before, stored := clusterState(c), storedConfig(c)
		changed := withSetting(c, stored, []any{"--v=2"}, "components", "kube-scheduler", "extraArgs")
		mentions(t, applyConfig(t, c, 0, changed, "--dry-run").Stdout, "kube-scheduler", `\n\s*\+[^\n]*--v=2`)
		same(t, "after a dry run", clusterState(c), before)
		same(t, "the stored configuration", storedConfig(c), stored)
	})

	t.Run("service range", func(t *testing.T) {
		c := shared.Use(t)
		before, stored := clusterState(c), storedConfig(c)
		changed := withSetting(c, stored, []any{"198.19.1.0/24"}, "network", "serviceCIDRs")
		mentions(t, applyConfig(t, c, 1, changed).Stderr, "serviceCIDRs|Service range")
		same(t, "after the refusal", clusterState(c), before)
		same(t, "the stored configuration", storedConfig(c), stored)
	})

	t.Run("oidc", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		const file = "/etc/keelson/oidc-ca.crt"
		ca, generation := c.Run("cat", "/etc/kubernetes/pki/front-proxy-ca.crt"), daemonSet(c, apiServer).Generation
		applyConfig(t, c, 0, withSetting(c, storedConfig(c), fields{
			"extraArgs": []any{"--oidc-issuer-url=https://127.0.0.1:5556", "--oidc-client-id=kubernetes", "--oidc-ca-file=" + file},
			"files":     []any{fields{"path": file, "content": ca + "\n"}},
		}, "components", "kube-apiserver"))

		// With no wait: apply has followed the rollout.
		c.Must(c.Healthy(t.Context()))
		mentions(t, c.Run("pgrep", "-ax", "kube-apiserver"), "--oidc-ca-file="+file)
		same(t, "the file that the API server sees", c.Sh("cat /proc/$(pgrep -x kube-apiserver)/root"+file), ca)
		same(t, "the number of changes to the DaemonSet", fmt.Sprint(daemonSet(c, apiServer).Generation-generation), "1")
		mentions(t, storedConfig(c), "--oidc-client-id=kubernetes")
		writer.Finish()
	})

	t.Run("hand edit", func(t *testing.T) {
		c := shared.Use(t)
		edited := func() bool { return slices.Contains(mainContainer(c, scheduler).Args, "--v=3") }
		c.Rollout(func() { setFlags(c, scheduler, "--v=3") }, scheduler)

		mentions(t, applyConfig(t, c, 1, storedConfig(c)).Output(), "kube-scheduler", "args", "--overwrite")
		if !edited() {
			t.Fatal("apply overwrote the edit")
		}
		applyConfig(t, c, 0, storedConfig(c), "--overwrite")
		if edited() {
			t.Fatal("apply --overwrite left the edit")
		}
		c.Must(c.Healthy(t.Context()))
	})

	t.Run("bad flag", func(t *testing.T) {
		c := shared.Use(t)
		writer := c.StartWriter()
		good := storedConfig(c)
		bad := withSetting(c, good, []any{"--no-such-flag"}, "components", "kube-apiserver", "extraArgs")
		mentions(t, applyConfig(t, c, 1, bad).Stderr, "stood down", "unknown flag: --no-such-flag")
		writer.WaitForWrite()
		applyConfig(t, c, 0, good)
		c.Must(c.Healthy(t.Context()))
		writer.Finish()
	})

	t.Run("kubelet", func(t *testing.T) {
		c := shared.Use(t)
		applyConfig(t, c, 0, withSetting(c, storedConfig(c), int64(77), "kubelet", "maxPods"))
		c.Eventually("the Node has room for 77 pods", func(ctx context.Context) error {
			node, err := c.Core.Nodes().Get(ctx, c.Host.Name(), metav1.GetOptions{})
			if err == nil && node.Status.Capacity.Pods().Value() != 77 {
				err = fmt.Errorf("it has room for %s", node.Status.Capacity.Pods())
			}
			return err
		})
		c.WaitHealthy()
	})

	t.Run("kubelet that will not start", func(t *testing.T) {
		c := shared.Use(t)
		const file = "/var/lib/kubelet/config.yaml"
		good, working := storedConfig(c), c.Run("cat", file)
		bad := withSetting(c, good, true, "kubelet", "featureGates", "NoSuchFeature")
		mentions(t, applyConfig(t, c, 1, bad).Stderr, "kubelet", c.Host.Name())
		c.Sh("journalctl -b -u kubelet --no-pager | grep -q NoSuchFeature") // it was tried
		same(t, "the kubelet's configuration", c.Run("cat", file), working)
		c.NewDeploymentGetsPod(cluster.Ready)
		applyConfig(t, c, 0, good)
		c.WaitHealthy()
	})
}

func storedConfig(c *cluster.Cluster) string { return c.Run("bootstrap", "config", "get") + "\n" }

// withSetting returns a configuration in which the field at the path has the value.
func withSetting(c *cluster.Cluster, config string, value any, path ...string) string {
	var document fields
	c.Must(yaml.Unmarshal([]byte(config), &document))
	c.Must(unstructured.SetNestedField(document, value, path...))
	changed, err := yaml.Marshal(document)
	c.Must(err)
	return string(changed)
}

func applyConfig(t *testing.T, c *cluster.Cluster, status int, config string, flags ...string) cluster.Result {
	t.Helper()
	result := c.TryWithInput(config, append([]string{"bootstrap", "apply", "--config", "-"}, flags...)...)
	if result.Status != status {
		t.Fatalf("want exit status %d:\n%v\nits input:\n%s", status, result, strings.TrimSpace(config))
	}
	return result
}
