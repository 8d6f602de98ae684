package dnszone

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"

	"keelson.dev/keelson/internal/dnskey"
	"keelson.dev/keelson/internal/dnsrecords"
)

const (
	exchangeLimit = 4 * time.Second
	// fudge is how many seconds the two clocks may differ, as RFC 8945 recommends.
	fudge = 300
)

// rfc2136 signs its queries too, so that a server with views answers from the one that takes its updates.
type rfc2136 struct {
	settings  dnsrecords.Settings
	key       dnskey.TSIG
	resolvers func() ([]string, error)
	places    map[string]place
}

// place is where a name is updated.
type place struct{ server, zone string }

func (*rfc2136) Resync() time.Duration { return 30 * time.Second }

var (
	// signatures are the types that may lie beside a CNAME. HINFO is what a server makes up to decline a query for all types.
	signatures = []uint16{dns.TypeRRSIG, dns.TypeNSEC, dns.TypeKEY, dns.TypeHINFO}
	// rivals are the types that a name is likely to have besides addresses.
	rivals = []uint16{dns.TypeTXT, dns.TypeMX, dns.TypeCAA, dns.TypeSRV, dns.TypeNS, dns.TypeHTTPS, dns.TypeSVCB, dns.TypeSSHFP, dns.TypeDHCID}
)

func (p *rfc2136) Read(ctx context.Context, name string) (dnsrecords.State, error) {
	state := dnsrecords.State{TTL: map[dnsrecords.Type]int{}}
	at, err := p.locate(ctx, name)
	if err != nil {
		return state, err
	}
	found, err := p.lookUp(ctx, at, name, dns.TypeCNAME, dns.TypeA, dns.TypeAAAA, dns.TypeANY)
	var claims []dns.RR
	if err == nil {
		claims, err = p.lookUp(ctx, at, dnsrecords.ClaimName(name), dns.TypeTXT)
	}
	if err != nil {
		// The zone may have moved.
		delete(p.places, name)
		return state, err
	}
	for _, rr := range found {
		switch header := rr.Header(); {
		case header.Rrtype == dns.TypeA || header.Rrtype == dns.TypeAAAA || header.Rrtype == dns.TypeCNAME:
			record := dnsrecords.To(dns.Field(rr, 1))
			state.Records, state.TTL[record.Type] = append(state.Records, record), int(header.Ttl)
		case !slices.Contains(signatures, header.Rrtype):
			state.Others = append(state.Others, dns.Type(header.Rrtype).String())
		}
	}
	for _, rr := range claims {
		if txt, ok := rr.(*dns.TXT); ok {
			state.Claims, state.ClaimTTL = append(state.Claims, txt.Txt), int(txt.Hdr.Ttl)
		} else {
			state.Opaque = append(state.Opaque, "a CNAME at "+dnsrecords.ClaimName(name))
		}
	}
	slices.Sort(state.Others)
	state.Records, state.Others = dnsrecords.SetOf(state.Records...), slices.Compact(state.Others)
	return state, nil
}

// lookUp returns the records that a name itself has, and none that a wildcard lends it.
func (p *rfc2136) lookUp(ctx context.Context, at place, name string, types ...uint16) ([]dns.RR, error) {
	var found []dns.RR
	for _, t := range types {
		answer, err := p.ask(ctx, at.server, name, t)
		// A server may decline a query for all types. Write's prerequisites then stand in for it.
		if t == dns.TypeANY && err != nil {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, rr := range answer.Answer {
			if dnsrecords.Canonical(rr.Header().Name) == name {
				found = append(found, rr)
			}
		}
		// Any other query would follow the alias, perhaps out of the server's zones.
		if t == dns.TypeCNAME && len(found) > 0 {
			break
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	// An answer does not show that it came from a wildcard, but no prerequisite matches one.
	test := new(dns.Msg).SetUpdate(dns.Fqdn(at.zone))
	test.NameUsed(rrset(name, dns.TypeANY))
	err := p.update(ctx, at, test)
	if errors.Is(err, ErrRaced) {
		return nil, nil
	}
	return found, err
}

func (p *rfc2136) Write(ctx context.Context, name string, change dnsrecords.Change) error {
	at, err := p.locate(ctx, name)
	if err != nil {
		return err
	}
	from, to, claim := change.From, change.To, dnsrecords.ClaimName(name)
	m := new(dns.Msg).SetUpdate(dns.Fqdn(at.zone))
	expect := func(name string, t uint16, records []dns.RR) {
		if len(records) > 0 {
			m.Used(records)
		} else {
			m.RRsetNotUsed(rrset(name, t))
		}
	}
	expect(claim, dns.TypeTXT, texts(claim, from.Claims, 0))
	expect(claim, dns.TypeCNAME, nil)
	for _, t := range dnsrecords.Types() {
		expect(name, dns.StringToType[string(t)], resources(name, from.Records.Of(t), 0))
	}
	// Beside another record a server drops a CNAME and reports success, which would leave the name with no address.
	if len(to.Records.Of(dnsrecords.CNAME)) > 0 {
		for _, t := range rivals {
			expect(name, t, nil)
		}
	}
	m.RemoveRRset(rrset(claim, dns.TypeTXT))
	m.Insert(texts(claim, to.Claims, to.ClaimTTL))
	// All removals come first, for the same reason.
	var additions []dns.RR
	for _, t := range dnsrecords.Types() {
		old, wanted := from.Records.Of(t), to.Records.Of(t)
		if from.TTL[t] == to.TTL[t] {
			old, wanted = old.Without(wanted), wanted.Without(old)
		}
		m.Remove(resources(name, old, 0))
		additions = append(additions, resources(name, wanted, to.TTL[t])...)
	}
	m.Insert(additions)
	return p.update(ctx, at, m)
}

func header(name string, t uint16, ttl int) dns.RR_Header {
	return dns.RR_Header{Name: dns.Fqdn(name), Rrtype: t, Class: dns.ClassINET, Ttl: uint32(ttl)}
}

func rrset(name string, t uint16) []dns.RR { return []dns.RR{&dns.ANY{Hdr: header(name, t, 0)}} }

func texts(name string, claims []dnsrecords.Text, ttl int) (records []dns.RR) {
	for _, text := range claims {
		records = append(records, &dns.TXT{Hdr: header(name, dns.TypeTXT, ttl), Txt: text})
	}
	return records
}

func resources(name string, set dnsrecords.Set, ttl int) (records []dns.RR) {
	for _, r := range set {
		switch r.Type {
		case dnsrecords.A:
			records = append(records, &dns.A{Hdr: header(name, dns.TypeA, ttl), A: net.ParseIP(r.Value)})
		case dnsrecords.AAAA:
			records = append(records, &dns.AAAA{Hdr: header(name, dns.TypeAAAA, ttl), AAAA: net.ParseIP(r.Value)})
		case dnsrecords.CNAME:
			records = append(records, &dns.CNAME{Hdr: header(name, dns.TypeCNAME, ttl), Target: r.Data()})
		}
	}
	return records
}

func (p *rfc2136) update(ctx context.Context, at place, m *dns.Msg) error {
	answer, err := p.exchange(ctx, at.server, m)
	if err != nil {
		return err
	}
	switch answer.Rcode {
	case dns.RcodeSuccess:
		return nil
	case dns.RcodeNameError, dns.RcodeYXDomain, dns.RcodeYXRrset, dns.RcodeNXRrset:
		return fmt.Errorf("%w: %s answers %s", ErrRaced, at.server, dns.RcodeToString[answer.Rcode])
	case dns.RcodeRefused:
		return fmt.Errorf("%s refuses updates of the zone %s by the key %s; let that key change A, AAAA and CNAME records of the name, and TXT records of %s",
			at.server, at.zone, p.key.Name, dnsrecords.ClaimName("NAME"))
	case dns.RcodeNotAuth, dns.RcodeNotZone:
		return fmt.Errorf("%s is not the primary server of a zone %s; see api.dns.server and api.dns.zone", at.server, at.zone)
	}
	return fmt.Errorf("%s answers an update of the zone %s with %s; its log says why", at.server, at.zone, dns.RcodeToString[answer.Rcode])
}

// ask returns an answer from the server's own zones.
func (p *rfc2136) ask(ctx context.Context, server, name string, t uint16) (*dns.Msg, error) {
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), t)
	question.RecursionDesired = false
	answer, err := p.exchange(ctx, server, question)
	if err == nil && (!answer.Authoritative || answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError) {
		err = fmt.Errorf("%s does not answer for %s from a zone of its own (%s); see api.dns.server, and let the key %s query it",
			server, name, dns.RcodeToString[answer.Rcode], p.key.Name)
	}
	return answer, err
}

// exchange takes a success only if it is signed with the key.
func (p *rfc2136) exchange(ctx context.Context, server string, m *dns.Msg) (*dns.Msg, error) {
	name := dns.Fqdn(p.key.Name)
	m.SetTsig(name, dns.Fqdn(p.key.Algorithm), fudge, time.Now().Unix())
	client := dns.Client{Net: "tcp", Timeout: exchangeLimit, TsigSecret: map[string]string{name: p.key.Secret}}
	answer, _, err := client.ExchangeContext(ctx, m, server)
	if answer == nil || answer.IsTsig() == nil && err != nil {
		return nil, fmt.Errorf("cannot reach the DNS server %s over TCP: %w", server, plain(err))
	}
	switch signature := answer.IsTsig(); {
	case signature == nil && answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError:
	case signature == nil:
		return nil, fmt.Errorf("%s does not sign its answers with the TSIG key %s", server, p.key.Name)
	case signature.Error == dns.RcodeBadKey:
		return nil, fmt.Errorf("%s knows no TSIG key %s for %s (BADKEY)", server, p.key.Name, p.key.Algorithm)
	case signature.Error == dns.RcodeBadSig:
		return nil, fmt.Errorf("%s has another secret for the TSIG key %s (BADSIG)", server, p.key.Name)
	case signature.Error == dns.RcodeBadTime:
		return nil, fmt.Errorf("the clocks of %s and of this master differ by more than %d s (BADTIME)", server, fudge)
	// The library checks no signature of a NOTAUTH, which is a failure anyway.
	case err != nil && answer.Rcode != dns.RcodeNotAuth:
		return nil, fmt.Errorf("the answer of %s does not match the TSIG key %s: %w", server, p.key.Name, err)
	}
	return answer, nil
}
