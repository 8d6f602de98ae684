// Package dnssettings puts api.dns into the form that Keelson's own programs use.
package dnssettings

import (
	"net"
	"net/netip"
	"strings"

	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/pkg/config"
)

// Of returns a configuration's api.dns, if it is set.
func Of(c *config.Cluster) (dnsrecords.Settings, bool) {
	d := c.API.DNS
	if d == nil {
		return dnsrecords.Settings{}, false
	}
	var fixed []dnsrecords.Record
	for _, target := range strings.Fields(strings.ReplaceAll(d.LoadBalancer, ",", " ")) {
		fixed = append(fixed, dnsrecords.To(target))
	}
	name, _, _ := net.SplitHostPort(c.API.Endpoint)
	return dnsrecords.Settings{
		Provider: d.Provider, Name: name, TTL: d.TTL, Fixed: dnsrecords.SetOf(fixed...), Zone: d.Zone, Secret: d.CredentialsSecret,
		Server: d.Server, KeyName: d.KeyName, Algorithm: d.Algorithm,
		HostedZoneID: d.HostedZoneID, Visibility: d.Visibility, Endpoint: d.Endpoint, Region: d.Region, InstanceRole: d.InstanceRole,
	}, true
}

// DeclaredServers returns the declared addresses of the nodes that run an API server.
func DeclaredServers(c *config.Cluster) []netip.Addr {
	var addresses []netip.Addr
	for _, node := range c.Nodes {
		if (node.Role == config.RoleControlPlane || node.Role == config.RoleAPI) && node.Address.IsValid() {
			addresses = append(addresses, node.Address)
		}
	}
	return addresses
}
