//go:build linux

package cluster

import (
	"fmt"
	"strings"

	"keelson.dev/keelson/e2e/lab"
)

// Configuration returns a file that has the lab's address ranges, and these further lines.
func Configuration(lines ...string) string {
	return strings.Join(append([]string{
		"apiVersion: keelson.dev/v1", "kind: Cluster", fmt.Sprintf("network: {podCIDRs: [%s], serviceCIDRs: [%s]}", lab.PodCIDR, lab.ServiceCIDR),
	}, lines...), "\n") + "\n"
}

// RenderFrom writes Assets from a Configuration.
func (c *Cluster) RenderFrom(lines ...string) Result {
	c.t.Helper()
	result := c.TryWithInput(Configuration(lines...), "bootstrap", "render", "--asset-dir", Assets, "--config", "-")
	c.Must(result.Err())
	return result
}

// TryConfiguration gives a Configuration to bootstrap apply. It may fail.
func (c *Cluster) TryConfiguration(lines ...string) Result {
	c.t.Helper()
	return c.TryWithInput(Configuration(lines...), "bootstrap", "apply", "--config", "-", "--timeout", "5m30s")
}

// Reconfigure applies a Configuration, which must succeed, and logs the steps.
func (c *Cluster) Reconfigure(lines ...string) Result {
	c.t.Helper()
	result := c.TryConfiguration(lines...)
	c.Must(result.Err())
	c.t.Logf("apply took %s: %s", result.Took, strings.Join(lines, "; "))
	return result
}
