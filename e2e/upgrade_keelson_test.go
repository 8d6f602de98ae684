//go:build linux && lab

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// installEarlier gives every host another build: that in KEELSON_EARLIER, or else this one with another version in
// the place where the linker put it.
func installEarlier(t *testing.T, c *cluster.Cluster, current string) {
	t.Helper()
	if earlier := os.Getenv("KEELSON_EARLIER"); earlier != "" {
		installBuild(t, c, earlier, nil, c.HostNames()...)
		return
	}
	if !strings.HasPrefix(current, "v0.1.0-") {
		t.Fatalf("the version %q is too plain to be replaced; build with make, or set KEELSON_EARLIER", current)
	}
	installBuild(t, c, "../bin", func(program []byte) []byte {
		return bytes.ReplaceAll(program, []byte(current), []byte(strings.Replace(current, "v0.1.0-", "v0.0.9-", 1)))
	}, c.HostNames()...)
}

// builds lists the builds of Keelson's programs that run on a host, be it in a parent or a checkpoint.
func builds(c *cluster.Cluster) string {
	return c.Sh("for pid in $(pgrep -x 'baton|checkpointer|proxy|controller'); do /proc/$pid/exe --version || true; done | sort -u")
}

func TestUpgradeKeelson(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 3})
	current := c.Run("bootstrap", "version")
	installEarlier(t, c, current)
	earlier := c.Run(earlierBootstrap, "version")
	if earlier == current {
		t.Fatalf("both builds are %s", current)
	}
	startEarlier(c)
	join := func(host string) {
		c.On(host).Sh(earlierDir + c.Run(earlierBootstrap, "token", "create"))
	}
	join("n2")
	// Only the cluster can bring this build to the nodes.
	c.On("n2").Sh("cd /usr/local/bin; rm baton checkpointer controller proxy; sync -f .")
	c.Sh("cd /usr/local/bin; rm baton checkpointer controller proxy; sync -f .")
	o, writer := operatorOf(t, c, "n3"), c.StartWriter()
	batonOf := func(name string) string {
		return "kubectl -n kube-system get daemonset " + name + ` -o jsonpath='{..volumes[?(@.name=="baton")].hostPath.path}'`
	}
	mentions(t, o.upgrade(1, "--pin", "etcd=3.7.1-0").Stderr, "bootstrap upgrade --keelson")

	only := func(build string, hosts ...string) {
		for _, host := range hosts {
			c.Eventually("only "+build+" runs on "+host, func(context.Context) error {
				if running := builds(c.On(host)); running != build {
					return fmt.Errorf("these run:\n%s", running)
				}
				return nil
			})
		}
	}

	t.Log("the power fails while the image is loaded and not yet synced")
	const unsynced = layout.Lib + "/unsynced/images.json"
	o.cutWhen("n1 loads the image", c.Succeeds("timeout 5 sh -c 'until [ -e "+unsynced+" ]; do sleep .05; done'; "+
		"while [ -e "+unsynced+" ] && ! ctr -n k8s.io images ls -q | grep "+current+"; do sleep .05; done"), "--keelson")
	t.Logf("the node's record of unsynced images: %s", c.Try("cat", unsynced).Output())

	t.Log("a change that has begun can be taken back")
	o.Interrupt(cluster.Interruption{
		Command: deskCommand("upgrade", "--keelson"),
		Step:    func(s cluster.Step) bool { return strings.HasPrefix(s.Title, "Take keelson-proxy") },
	})
	mentions(t, builds(c.On("n2")), current)
	o.upgrade(0, "--keelson", "--undo")
	only(earlier, "n1", "n2")

	t.Log("the power fails halfway, and apply leaves each component with its build")
	o.cutWhen("the proxy is told to move", c.Succeeds(batonOf("keelson-proxy")+" | grep "+current), "--keelson")
	mentions(t, o.apply(0, "controlPlane: {schedulable: true}").Stderr, "not finished")
	mentions(t, c.Sh(batonOf("keelson-proxy")), current)
	mentions(t, c.Sh(batonOf("etcd")), earlier)
	o.upgrade(0, "--keelson")
	c.Must(c.Healthy(t.Context()))
	mentions(t, c.Run("ls", layout.Snapshots), "_upgrade_n1")
	mentions(t, o.upgrade(0, "--keelson").Stdout, "already")
	mentions(t, o.apply(0).Stdout, "No changes")

	t.Log("a machine that has only the earlier bootstrap gets this build from the controller")
	join("n3")
	only(current, "n1", "n2", "n3")
	same(t, "the couriers that are left", kubeSystem(c, "get", "pods", "-l", "k8s-app=keelson-courier", "-o", "name"), "")
	c.WaitHealthy()
	writer.Finish()
}
