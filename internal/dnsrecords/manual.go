package dnsrecords

import (
	"fmt"
	"net/netip"
	"strings"
)

// Wanted returns the records that a person should make: those of the load balancer, or else of these API servers.
func (s Settings) Wanted(servers []netip.Addr) Set {
	if len(s.Fixed) > 0 {
		return s.Fixed
	}
	var records []Record
	for _, address := range servers {
		records = append(records, To(address.String()))
	}
	return SetOf(records...)
}

// Instructions asks a person to make the Wanted records.
func (s Settings) Instructions(servers []netip.Addr) string {
	lines := s.Wanted(servers).Lines(s.Name, s.TTL)
	if len(lines) == 0 {
		return fmt.Sprintf("%s needs an A or AAAA record for each API server; nodes gives no address, so start and status will print them", s.Name)
	}
	return fmt.Sprintf("give %s these DNS records, and no other address:\n    %s", s.Name, strings.Join(lines, "\n    "))
}
