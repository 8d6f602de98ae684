package status

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/roster"
)

// DNS is what is known of the records of the API's name.
type DNS struct {
	// Settings has no provider if the configuration has no api.dns.
	Settings dnsrecords.Settings
	// Report is the controller's, or nil if there is none that can be read.
	Report *dnsrecords.Report
	// Lookup is nil unless the records are made by hand, and a resolver was asked.
	Lookup *Lookup
}

// Lookup is what this machine's resolver says of the API's name.
type Lookup struct {
	Addresses []netip.Addr
	// Aliased means that the name leads where the load balancer's does.
	Aliased bool
	Err     error
}

const dnsComponent = "dns"

// DNSWarnings says what is wrong with the records. No boot needs them, so that is never a problem.
func (c Cluster) DNSWarnings() []Problem {
	settings, report := c.DNS.Settings, c.DNS.Report
	switch settings.Provider {
	case "":
		return nil
	case dnsrecords.Manual:
		return c.manualWarnings()
	}
	var warnings []Problem
	if report != nil {
		for _, trouble := range report.Troubles {
			warnings = append(warnings, Problem{Component: dnsComponent, Message: trouble})
		}
	}
	if len(warnings) == 0 && (report == nil || !report.HasRecords(settings.Name)) {
		warnings = append(warnings, Problem{
			Component: dnsComponent, Message: "the controller has yet to make the records of " + settings.Name, Remedy: controllerLog,
		})
	}
	return warnings
}

func (c Cluster) manualWarnings() []Problem {
	settings, lookup, servers := c.DNS.Settings, c.DNS.Lookup, roster.APIAddresses(c.Servers, c.Node)
	wanted := settings.Wanted(servers)
	if lookup == nil || len(wanted) == 0 {
		return nil
	}
	found := dnsrecords.Settings{}.Wanted(lookup.Addresses)
	var fact string
	switch {
	case lookup.Aliased || slices.Equal(found, wanted):
		return nil
	case lookup.Err != nil:
		fact = fmt.Sprintf("%s does not resolve on this machine (%v)", settings.Name, lookup.Err)
	default:
		values := make([]string, len(found))
		for i, record := range found {
			values[i] = record.Value
		}
		fact = fmt.Sprintf("%s resolves to %s on this machine", settings.Name, strings.Join(values, ", "))
	}
	return []Problem{{Component: dnsComponent, Message: fact + "; " + settings.Instructions(servers)}}
}
