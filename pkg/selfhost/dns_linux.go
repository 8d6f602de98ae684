package selfhost

import (
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnssettings"
)

// askForRecords names the records that are made by hand. It asks no resolver, since start must work without one.
func (s *starter) askForRecords() {
	settings, _ := dnssettings.Of(s.assets.Config)
	if settings.Provider != dnsrecords.Manual {
		return
	}
	own, _ := kubeletAddresses(s.node, len(s.assets.Config.Network.ServiceCIDRs) > 1) // the kubelet runs with them
	servers := append(dnssettings.DeclaredServers(s.assets.Config), own...)
	s.progress.Note("warning: " + settings.Instructions(servers))
}
