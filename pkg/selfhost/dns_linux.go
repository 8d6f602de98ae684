package selfhost

import "keelson.dev/keelson/internal/dnsrecords"

// askForRecords names the records that are made by hand. It asks no resolver, since start must work without one.
func (s *starter) askForRecords() {
	settings, _ := s.assets.Config.DNSSettings()
	if settings.Provider != dnsrecords.Manual {
		return
	}
	own, _ := kubeletAddresses(s.node, len(s.assets.Config.Network.ServiceCIDRs) > 1) // the kubelet runs with them
	servers := append(s.assets.Config.APIServerAddresses(), own...)
	s.progress.Note("warning: " + settings.Instructions(servers))
}
