//go:build linux && lab

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// TestEarlierBuild uses this bootstrap on a cluster, and an asset directory, that an earlier build has made.
func TestEarlierBuild(t *testing.T) {
	beyondCore(t)
	earlier := os.Getenv("KEELSON_EARLIER")
	if earlier == "" {
		t.Skip("KEELSON_EARLIER does not name the bin directory of an earlier build")
	}
	c := cluster.Blank(t, lab.Options{})
	for _, name := range []string{"bootstrap", "baton", "checkpointer", "controller", "proxy"} {
		program, err := os.ReadFile(filepath.Join(earlier, name))
		c.Must(err)
		c.Must(c.Host.WriteFile(t.Context(), "/opt/earlier/"+name, program, 0o755))
	}
	c.WriteFile("/root/cluster.yaml", cluster.Configuration())
	c.Run("/opt/earlier/bootstrap", "render", "--asset-dir", cluster.Assets, "--config", "/root/cluster.yaml")
	c.Run("/opt/earlier/bootstrap", "start", "--asset-dir", cluster.Assets, "--zone", "a")
	c.Connect(layout.LocalAPI)
	c.WaitHealthy()

	mentions(t, c.Reconfigure("components: {kube-scheduler: {extraArgs: [--v=1]}}").Stderr, "keeps that image")
	c.WaitHealthy()
	c.Run("/opt/earlier/bootstrap", "status")
	c.Sh("bootstrap config get | /opt/earlier/bootstrap config validate -")

	keys := c.Sh("cat " + cluster.Assets + "/tls/*.key | sha256sum")
	c.Render()
	same(t, "the keys", c.Sh("cat "+cluster.Assets+"/tls/*.key | sha256sum"), keys)
}
