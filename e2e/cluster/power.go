//go:build linux

package cluster

import "time"

// Cut turns the host off with no warning.
func (c *Cluster) Cut() {
	c.t.Helper()
	c.CutTogether(c.Host.Name())
}

// CutTogether turns hosts off at once. Writers do not count the pause that follows.
func (c *Cluster) CutTogether(hosts ...string) {
	c.t.Helper()
	c.Must(c.Lab.Cut(c.t.Context(), hosts...))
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
	return c.BootTogether(c.Host.Name())
}

// BootTogether is Boot for several hosts.
func (c *Cluster) BootTogether(hosts ...string) time.Time {
	c.t.Helper()
	powerOn := time.Now()
	c.Must(c.Lab.Boot(c.t.Context(), hosts...))
	return powerOn
}

// PowerCut is Cut and then Boot.
func (c *Cluster) PowerCut() time.Time {
	c.t.Helper()
	return c.PowerCutTogether(c.Host.Name())
}

// PowerCutTogether is PowerCut for several hosts.
func (c *Cluster) PowerCutTogether(hosts ...string) time.Time {
	c.t.Helper()
	c.CutTogether(hosts...)
	return c.BootTogether(hosts...)
}

// Wipe cuts the host, and boots it with a blank disk.
func (c *Cluster) Wipe() {
	c.t.Helper()
	c.Must(c.Lab.Wipe(c.t.Context(), c.Host.Name()))
	c.outages.Add(1)
	c.Boot()
}

// BootWithAddress cuts the host, and boots it with another address, which lasts.
func (c *Cluster) BootWithAddress(address string) {
	c.t.Helper()
	c.Cut()
	c.Must(c.Lab.Readdress(c.t.Context(), c.Host.Name(), address))
	c.Boot()
}
