//go:build linux

package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

// StartHAProxy runs HAProxy on a host, with what bootstrap haproxy prints here. One that runs already is restarted.
// It does not start again by itself after a boot.
func (c *Cluster) StartHAProxy(host string, flags ...string) {
	c.t.Helper()
	const file = "/etc/haproxy/haproxy.cfg"
	config, balancer := c.Run(append([]string{"bootstrap", "haproxy"}, flags...)...), c.On(host)
	balancer.WriteFile(file, config+"\n")
	if checked := balancer.Expect(0, "haproxy", "-c", "-f", file); strings.Contains(checked.Output(), "WARNING") {
		c.t.Fatalf("HAProxy finds fault with its configuration:\n%v", checked)
	}
	balancer.StopHAProxy()
	balancer.Run("systemd-run", "--collect", "--unit", balancerUnit, "--property", "Type=notify", "haproxy", "-Ws", "-f", file)
}

const balancerUnit = "lab-haproxy"

// StopHAProxy stops the host's HAProxy, if one runs.
func (c *Cluster) StopHAProxy() {
	c.t.Helper()
	c.Sh("! systemctl is-active --quiet " + balancerUnit + " || systemctl stop " + balancerUnit)
}

// SetName gives a name these addresses in the host's /etc/hosts, or with none takes it out.
func (c *Cluster) SetName(name string, addresses ...string) {
	c.t.Helper()
	lines := slices.DeleteFunc(strings.Split(c.Run("cat", "/etc/hosts"), "\n"), func(line string) bool { return strings.HasSuffix(line, " "+name) })
	for _, address := range addresses {
		lines = append(lines, address+" "+name)
	}
	c.Must(c.Host.WriteFile(c.t.Context(), "/etc/hosts", []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// ServedNames returns the names in the certificate that the host's own API server shows.
func (c *Cluster) ServedNames(ctx context.Context) ([]string, error) {
	plain, err := c.Host.DialContext(ctx, "tcp", net.JoinHostPort(c.Host.Address(), strconv.Itoa(layout.APIPort)))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	connection := tls.Client(plain, &tls.Config{InsecureSkipVerify: true})
	if err := connection.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return pki.Names(connection.ConnectionState().PeerCertificates[0]), nil
}

// Certified is the condition that the hosts' API servers show certificates with some names, and without others.
func (c *Cluster) Certified(hosts, with, without []string) Condition {
	return func(ctx context.Context) error {
		for _, host := range hosts {
			names, err := c.On(host).ServedNames(ctx)
			if err != nil {
				return err
			}
			has := func(name string) bool { return slices.Contains(names, name) }
			if slices.ContainsFunc(with, func(name string) bool { return !has(name) }) || slices.ContainsFunc(without, has) {
				return fmt.Errorf("%s serves %v; want %v, and not %v", host, names, with, without)
			}
		}
		return nil
	}
}

// ReachesAPIAt is the condition that the host's proxy is connected to some of these addresses, each ip:port, and to
// no other machine, and that a request goes through it. It asks the kernel, and takes Keelson's word for nothing.
func (c *Cluster) ReachesAPIAt(addresses ...string) Condition {
	return func(ctx context.Context) error {
		sockets, err := c.Host.Run(ctx, "ss", "-Htnp", "state", "established")
		if err != nil {
			return err
		}
		var peers []string
		for line := range strings.Lines(sockets) {
			if f := strings.Fields(line); len(f) == 5 && strings.Contains(f[4], `"proxy"`) && !strings.HasPrefix(f[3], "127.") {
				peers = append(peers, f[3])
			}
		}
		if len(peers) == 0 || slices.ContainsFunc(peers, func(peer string) bool { return !slices.Contains(addresses, peer) }) {
			return fmt.Errorf("the proxy of %s is connected to %v, not %v", c.Host.Name(), peers, addresses)
		}
		return c.Reads(ctx)
	}
}
