//go:build linux && lab

package e2e

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// TestSnapshotShapes has a master with no member of its own take snapshots, by a setting that the cluster starts with.
func TestSnapshotShapes(t *testing.T) {
	beyondCore(t)
	const dir = "/var/backups/keelson"
	prepare := func(t *testing.T) (c *cluster.Cluster, settings string) {
		c = cluster.Blank(t, lab.Options{Hosts: 2})
		return c, "snapshots: {destination: " + dir + ", schedule: '@daily', recipients: [" + c.Run("bootstrap", "snapshot", "keygen", "--file", snapshotKey) + "]}"
	}
	// The controller takes one, and the checkpointer the other.
	check := func(t *testing.T, c *cluster.Cluster, files ...string) {
		c.Within(time.Minute, "the schedule has saved one", c.Succeeds("ls "+dir+"/*_scheduled_*"))
		c.Run("bootstrap", "snapshot", "save")
		c.Run("bootstrap", "snapshot", "save", "/var/mine")
		for _, source := range []string{dir, "/var/mine"} {
			mentions(t, strings.Join(verifySnapshot(t, c, source).Manifest.Files, " "), files...)
		}
	}
	t.Run("external", func(t *testing.T) {
		c, settings := prepare(t)
		outside := c.On("n2")
		foundExternal(outside, c)
		c.RenderFrom(settings, "etcd: {placement: external, external: {endpoints: ['"+urlOf(outside, layout.EtcdClientPort)+"'],",
			"  ca: "+externalDir+"/ca.crt, certificate: "+externalDir+"/etcd.crt, key: "+externalDir+"/etcd.key}}")
		c.Start()
		check(t, c, "tls/etcd/ca.crt", "tls/etcd/client.crt", "tls/etcd/client.key")
	})
	t.Run("dedicated", func(t *testing.T) {
		c, settings := prepare(t)
		c.RenderFrom(settings, "etcd: {placement: dedicated}", declare(map[string][]string{"control-plane": {"n1"}, "etcd": {"n2"}}))
		c.Start()
		c.Join(c.Invite("--role", "etcd"), "n2")
		c.Eventually("the master has nothing of etcd", haveNoEtcd(c, "n1"))
		check(t, c, "tls/etcd/ca.key")
	})
}
