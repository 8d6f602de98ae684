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
	earlier := earlierBuild(t)
	c := cluster.Blank(t, lab.Options{})
	installBuild(t, c, earlier, nil, "n1")
	startEarlier(c, "--zone", "a")
	c.WaitHealthy()

	mentions(t, c.Reconfigure("components: {kube-scheduler: {extraArgs: [--v=1]}}").Stderr, "keeps that image")
	c.WaitHealthy()
	c.Run(earlierBootstrap, "status")
	c.Sh("bootstrap config get | " + earlierBootstrap + " config validate -")

	keys := c.Sh("cat " + cluster.Assets + "/tls/*.key | sha256sum")
	c.Render()
	same(t, "the keys", c.Sh("cat "+cluster.Assets+"/tls/*.key | sha256sum"), keys)
}

const (
	earlierDir       = "/opt/earlier/"
	earlierBootstrap = earlierDir + "bootstrap"
)

// earlierBuild returns the directory in $KEELSON_EARLIER, and skips the scenario without one.
func earlierBuild(t *testing.T) string {
	t.Helper()
	dir := os.Getenv("KEELSON_EARLIER")
	if dir == "" {
		t.Skip("KEELSON_EARLIER does not name the bin directory of an earlier build")
	}
	return dir
}

// installBuild copies a directory's programs to the hosts' earlierDir, through edit unless that is nil.
func installBuild(t *testing.T, c *cluster.Cluster, dir string, edit func([]byte) []byte, hosts ...string) {
	t.Helper()
	for _, name := range []string{"bootstrap", "baton", "checkpointer", "controller", "proxy"} {
		program, err := os.ReadFile(filepath.Join(dir, name))
		c.Must(err)
		if edit != nil {
			program = edit(program)
		}
		for _, host := range hosts {
			c.Must(c.Lab.Host(host).WriteFile(t.Context(), earlierDir+name, program, 0o755))
		}
	}
}

// startEarlier renders and starts a cluster with the build in earlierDir.
func startEarlier(c *cluster.Cluster, flags ...string) {
	c.WriteFile("/root/cluster.yaml", cluster.Configuration())
	c.Run(earlierBootstrap, "render", "--asset-dir", cluster.Assets, "--config", "/root/cluster.yaml")
	c.Run(append([]string{earlierBootstrap, "start", "--asset-dir", cluster.Assets}, flags...)...)
	c.Connect(layout.LocalAPI)
}
