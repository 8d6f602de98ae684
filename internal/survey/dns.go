package survey

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnssettings"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

const lookupLimit = 2 * time.Second

// Resolver is what is needed of a net.Resolver.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	LookupCNAME(ctx context.Context, host string) (string, error)
}

// Resolving returns a surveyor that also looks up records which are made by hand. No other waits for a resolver.
func (s *Surveyor) Resolving(resolver Resolver) *Surveyor {
	resolving := *s
	resolving.resolver = resolver
	return &resolving
}

func (s *Surveyor) readDNS(ctx context.Context, cfg *config.Cluster) status.DNS {
	settings, set := dnssettings.Of(cfg)
	found := status.DNS{Settings: settings}
	switch {
	case !set:
	case settings.Provider != dnsrecords.Manual:
		if stored, err := s.configMap(ctx, dnsrecords.ReportName); err == nil {
			if report, err := dnsrecords.Decode[dnsrecords.Report](stored.Data[dnsrecords.ReportKey]); err == nil {
				found.Report = &report
			}
		}
	case s.resolver != nil:
		found.Lookup = LookUp(ctx, s.resolver, settings)
	}
	return found
}

// LookUp asks where the API's name leads.
func LookUp(ctx context.Context, resolver Resolver, settings dnsrecords.Settings) *status.Lookup {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	// The final dot keeps the search domains out.
	addressesOf := func(name string) ([]netip.Addr, error) {
		addresses, err := resolver.LookupNetIP(ctx, "ip", name+".")
		for i := range addresses {
			addresses[i] = addresses[i].Unmap()
		}
		return addresses, err
	}
	addresses, err := addressesOf(settings.Name)
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return &status.Lookup{Err: errors.New("no such name")}
	} else if err != nil {
		return &status.Lookup{Err: errors.New("the resolver gives no answer")}
	}
	found := &status.Lookup{Addresses: addresses}
	for _, alias := range settings.Fixed.Of(dnsrecords.CNAME) {
		// A cloud's load balancer gives other addresses each time, and a provider's alias record shows no CNAME.
		balancer, _ := addressesOf(alias.Value)
		if found.Aliased = slices.ContainsFunc(balancer, func(a netip.Addr) bool { return slices.Contains(addresses, a) }); !found.Aliased {
			ours, oursErr := resolver.LookupCNAME(ctx, settings.Name+".")
			theirs, _ := resolver.LookupCNAME(ctx, alias.Data())
			found.Aliased = oursErr == nil && (dnsrecords.Canonical(ours) == alias.Value || ours == theirs)
		}
	}
	return found
}
