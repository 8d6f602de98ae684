//go:build linux

package cluster

import (
	"strings"
	"time"

	"keelson.dev/keelson/internal/layout"
)

// Assets is the asset directory in the host.
const Assets = "/root/assets"

// Render writes Assets, with the lab's address ranges.
func (c *Cluster) Render(flags ...string) {
	c.t.Helper()
	c.Run(append([]string{
		"bootstrap", "render", "--asset-dir", Assets,
		"--pod-cidr", strings.Join(c.Lab.PodCIDRs(), ","), "--service-cidr", strings.Join(c.Lab.ServiceCIDRs(), ","),
	}, flags...)...)
}

// StartCommand returns the command line that starts the cluster in Assets.
func StartCommand(flags ...string) []string {
	return append([]string{"bootstrap", "start", "--asset-dir", Assets}, flags...)
}

// Start runs bootstrap start, which must succeed, and connects through the host's proxy.
func (c *Cluster) Start(flags ...string) Result {
	c.t.Helper()
	began := time.Now()
	result := c.Expect(0, StartCommand(flags...)...)
	c.t.Logf("start took %s", Since(began))
	c.Connect(layout.LocalAPI)
	return result
}

// StartKubeadm makes the host a kubeadm cluster instead, and connects to its API server.
func (c *Cluster) StartKubeadm() {
	c.t.Helper()
	c.Must(c.Host.KubeadmInit(c.t.Context()))
	c.Connect("https://" + c.Host.Address() + ":6443")
}
