//go:build linux

package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// BIND is a real name server on a lab host. It takes updates of one zone that are signed with one key.
type BIND struct {
	// Key is what tsig-keygen printed.
	Key string

	host *Cluster
	zone string
}

const bindKey = "/etc/bind/lab.key"

// StartBIND serves a zone from a host, whose name in it is ns, and makes that every listed host's resolver.
// It does not start again by itself after a boot.
func (c *Cluster) StartBIND(host, zone string, clients ...string) *BIND {
	c.t.Helper()
	b := &BIND{host: c.On(host), zone: zone}
	address := b.host.Host.Address()
	b.Key = b.host.Run("tsig-keygen", "keelson") + "\n"
	write := func(on *Cluster, path, content string) {
		c.Must(on.Host.WriteFile(c.t.Context(), path, []byte(content), 0o644))
	}
	write(b.host, bindKey, b.Key)
	write(b.host, "/var/lib/bind/zone", "$TTL 300\n@ SOA ns hostmaster 1 3600 600 86400 5\n@ NS ns\nns A "+address+"\n")
	write(b.host, "/etc/bind/named.conf", fmt.Sprintf(`include %q;
options { directory "/var/cache/bind"; recursion no; notify no; dnssec-validation no; };
zone %q { type primary; file "/var/lib/bind/zone"; allow-update { key keelson; }; };
`, bindKey, zone))
	b.host.Run("systemctl", "start", "named")
	c.Eventually("BIND answers", b.Has("ns."+zone, "A "+address))
	for _, client := range clients {
		write(c.On(client), "/etc/resolv.conf", "nameserver "+address+"\noptions timeout:1 attempts:1\n")
	}
	return b
}

// Update gives nsupdate lines such as "add NAME TTL TYPE DATA".
func (b *BIND) Update(lines ...string) {
	b.host.t.Helper()
	script := fmt.Sprintf("server 127.0.0.1\nzone %s\n%s\nsend\n", b.zone, strings.Join(lines, "\n"))
	b.host.Must(b.host.TryWithInput(script, "nsupdate", "-k", bindKey).Err())
}

// Has is the condition that a name has just these records, each as "TYPE DATA".
func (b *BIND) Has(name string, want ...string) Condition {
	return func(ctx context.Context) error {
		answer, err := b.host.Host.Run(ctx, "dig", "@127.0.0.1", "+tcp", "+noall", "+answer", name, "ANY")
		var got []string
		for line := range strings.Lines(answer) {
			if f := strings.Fields(line); len(f) > 4 && f[0] == name+"." {
				got = append(got, strings.Join(f[3:], " "))
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			err = fmt.Errorf("%s has %q, want %q", name, got, want)
		}
		return err
	}
}

// Serial returns the zone's SOA record, which differs after any change.
func (b *BIND) Serial() string {
	b.host.t.Helper()
	return b.host.Run("dig", "@127.0.0.1", "+short", b.zone, "SOA")
}
