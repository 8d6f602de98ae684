package dnszone

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/miekg/dns"

	"keelson.dev/keelson/internal/dnsrecords"
)

// locate fills in the zone and the server that the settings leave out, from the nearest SOA record.
func (p *rfc2136) locate(ctx context.Context, name string) (place, error) {
	if at, known := p.places[name]; known {
		return at, nil
	}
	at, candidates := place{server: p.settings.Server}, ancestors(name)
	// An earlier endpoint may lie in another zone.
	if dnsrecords.Within(name, p.settings.Zone) {
		if at.zone, candidates = p.settings.Zone, []string{p.settings.Zone}; at.server != "" {
			return at, nil
		}
	}
	for _, candidate := range candidates {
		soa, err := p.authority(ctx, candidate)
		if err != nil {
			return at, err
		}
		if soa == nil {
			continue
		}
		if at.zone = dnsrecords.Canonical(soa.Hdr.Name); at.server == "" {
			at.server = net.JoinHostPort(dnsrecords.Canonical(soa.Ns), "53")
		}
		p.places[name] = at
		return at, nil
	}
	return at, fmt.Errorf("no zone holds %s; see api.dns.server and api.dns.zone", name)
}

// authority returns the SOA record of a name's zone, or nil if the name is an alias, whose answer speaks of another.
func (p *rfc2136) authority(ctx context.Context, name string) (_ *dns.SOA, err error) {
	var answer *dns.Msg
	if p.settings.Server != "" {
		answer, err = p.ask(ctx, p.settings.Server, name, dns.TypeSOA)
	} else if answer, err = p.resolve(ctx, name); err != nil {
		err = fmt.Errorf("api.dns.server is not set, and the master's resolver does not name the server of %s: %w", name, err)
	}
	if err != nil || slices.ContainsFunc(answer.Answer, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeCNAME }) {
		return nil, err
	}
	for _, rr := range slices.Concat(answer.Answer, answer.Ns) {
		if soa, ok := rr.(*dns.SOA); ok && dnsrecords.Within(name, dnsrecords.Canonical(soa.Hdr.Name)) {
			return soa, nil
		}
	}
	return nil, nil
}

func (p *rfc2136) resolve(ctx context.Context, name string) (*dns.Msg, error) {
	resolvers, err := p.resolvers()
	if err == nil {
		err = errors.New("it has none")
	}
	client := dns.Client{Timeout: exchangeLimit}
	for _, resolver := range resolvers {
		var answer *dns.Msg
		question := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeSOA).SetEdns0(dns.DefaultMsgSize, false)
		if answer, _, err = client.ExchangeContext(ctx, question, resolver); err == nil {
			return answer, nil
		}
	}
	return nil, plain(err)
}

func hostResolvers() ([]string, error) {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return nil, err
	}
	var resolvers []string
	for _, server := range config.Servers {
		resolvers = append(resolvers, net.JoinHostPort(server, config.Port))
	}
	return resolvers, nil
}
