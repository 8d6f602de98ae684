//go:build linux

package cluster

import "time"

// Cut turns the host off with no warning.
func (c *Cluster) Cut() {
	c.t.Helper()
	c.Must(c.Lab.Cut(c.t.Context(), c.Host.Name()))
	c.outages.Add(1)
}

// Shutdown turns the host off in good order.
func (c *Cluster) Shutdown() {
	c.t.Helper()
	c.Must(c.Lab.Shutdown(c.t.Context(), c.Host.Name()))
	c.outages.Add(1)
}

// Boot turns the host on, and returns the moment at which the power came.
func (c *Cluster) Boot() time.Time {
	c.t.Helper()
	powerOn := time.Now()
	c.Must(c.Lab.Boot(c.t.Context(), c.Host.Name()))
	return powerOn
}

// PowerCut is Cut and then Boot.
func (c *Cluster) PowerCut() time.Time {
	c.t.Helper()
	c.Cut()
	return c.Boot()
}
