package config

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/dnskey"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/layout"
)

// DNS says who keeps the endpoint's records.
type DNS struct {
	// Provider is rfc2136, route53 or manual.
	Provider string `json:"provider"`
	// TTL is in seconds.
	TTL int `json:"ttl,omitzero"`
	// LoadBalancer is a name, or addresses with commas between them. Without it the records lead to the API servers.
	LoadBalancer string `json:"loadBalancer,omitzero"`
	// Zone is found from the endpoint when it is empty.
	Zone string `json:"zone,omitzero"`

	// Server is host:port for rfc2136. When it is empty, the zone's SOA record names it.
	Server string `json:"server,omitzero"`
	// KeyName and Algorithm complete credentials that hold only a TSIG key's secret.
	KeyName   string `json:"keyName,omitzero"`
	Algorithm string `json:"algorithm,omitzero"`

	HostedZoneID string `json:"hostedZoneID,omitzero"`
	// Visibility is public or private. It chooses between hosted zones of one name.
	Visibility string `json:"visibility,omitzero"`
	// Endpoint and Region replace those of Route 53's API.
	Endpoint string `json:"endpoint,omitzero"`
	Region   string `json:"region,omitzero"`

	// Exactly one of these three is set, unless the provider is manual.
	Credentials *Credentials `json:"credentials,omitzero"`
	// CredentialsSecret names a Secret in kube-system.
	CredentialsSecret string `json:"credentialsSecret,omitzero"`
	// InstanceRole lets the controller ask EC2's metadata service for credentials.
	InstanceRole bool `json:"instanceRole,omitzero"`
}

const (
	defaultDNSTTL    = 30
	maxDNSTTL        = 86400
	defaultDNSSecret = "keelson-dns"
)

// stored returns the settings with a digest in place of the credentials. d may be nil.
func (d *DNS) stored() *DNS {
	if d == nil || d.Credentials == nil {
		return d
	}
	stored := *d
	stored.Credentials = d.Credentials.stored()
	return &stored
}

func (p *parser) checkDNS() {
	d := p.API.DNS
	if d == nil {
		return
	}
	p.require("api.dns.provider", &d.Provider, oneOf(dnsrecords.RFC2136, dnsrecords.Route53, dnsrecords.Manual))
	name, port, err := net.SplitHostPort(p.API.Endpoint)
	if _, notAddress := netip.ParseAddr(name); p.API.Endpoint == "" || notAddress == nil {
		p.fail("api.dns", "", "needs a DNS name in api.endpoint")
	}
	if !p.given("api.dns.ttl") {
		d.TTL = defaultDNSTTL
	} else if d.TTL < 1 || d.TTL > maxDNSTTL {
		p.fail("api.dns.ttl", strconv.Itoa(d.TTL), "must be between 1 and %d seconds", maxDNSTTL)
	}
	p.clean("api.dns.loadBalancer", &d.LoadBalancer, balancerTargets)
	p.clean("api.dns.zone", &d.Zone, dnsName)
	p.clean("api.dns.server", &d.Server, dnsServer)
	p.clean("api.dns.keyName", &d.KeyName, dnskey.KeyName)
	p.clean("api.dns.algorithm", &d.Algorithm, func(text string) (string, error) { return oneOf(dnskey.Algorithms()...)(dnsrecords.Canonical(text)) })
	p.clean("api.dns.hostedZoneID", &d.HostedZoneID, func(text string) (string, error) {
		return hostedZoneID(strings.TrimPrefix(strings.TrimSpace(text), "/hostedzone/"))
	})
	p.clean("api.dns.visibility", &d.Visibility, oneOf("public", "private"))
	p.clean("api.dns.region", &d.Region, awsRegion)
	p.clean("api.dns.credentialsSecret", &d.CredentialsSecret, dnsName)
	if strings.Contains(d.Endpoint, "@") {
		p.fail("api.dns.endpoint", "", "must have no user or password")
	} else {
		p.clean("api.dns.endpoint", &d.Endpoint, httpURL)
	}
	if err == nil {
		p.checkDNSName(name, port)
	}
	if p.checkDNSProvider() && d.Provider != dnsrecords.Manual {
		p.checkDNSCredentials()
	}
}

var (
	hostedZoneID = matching(`^[A-Z0-9]{1,32}$`, "is not a hosted zone's ID, such as Z0123456789ABCDEFGHIJ; a zone's name goes into api.dns.zone")
	awsRegion    = matching(`^[a-z]+(-[a-z]+)+-[0-9]+$`, "is not a region such as us-east-1")
)

func (p *parser) checkDNSName(name, port string) {
	d := p.API.DNS
	isAlias := d.LoadBalancer != "" && !strings.Contains(d.LoadBalancer, ",") && dnsrecords.To(d.LoadBalancer).Type == dnsrecords.CNAME
	switch {
	case d.Zone != "" && !dnsrecords.Within(name, d.Zone):
		p.fail("api.dns.zone", d.Zone, "does not contain api.endpoint's name, %s", name)
	case d.LoadBalancer == name:
		p.fail("api.dns.loadBalancer", name, "is api.endpoint itself; if the load balancer has that name already, leave api.dns out")
	case isAlias && d.Zone == name:
		p.fail("api.dns.loadBalancer", d.LoadBalancer, "needs a CNAME, which a zone's own name cannot have; give the load balancer's addresses, or an endpoint below %s", name)
	case d.Provider != dnsrecords.Manual && len(dnsrecords.ClaimName(name)) > 253:
		p.fail("api.endpoint", name, "is too long for api.dns, which also makes the record %s", dnsrecords.ClaimName("NAME"))
	case d.LoadBalancer == "" && port != strconv.Itoa(layout.APIPort):
		p.warn("api.dns", "", "leads %s to the API servers, which listen on port %d and not on api.endpoint's %s; is api.dns.loadBalancer missing?", name, layout.APIPort, port)
	}
}

// checkDNSProvider refuses the fields that the provider would ignore, and reports whether it is a known one.
func (p *parser) checkDNSProvider() bool {
	d := p.API.DNS
	rfc2136, route53 := []string{dnsrecords.RFC2136}, []string{dnsrecords.Route53}
	both := slices.Concat(rfc2136, route53)
	if !slices.Contains(both, d.Provider) && d.Provider != dnsrecords.Manual {
		return false
	}
	for _, row := range []struct {
		field     string
		set       bool
		providers []string
	}{
		{"server", d.Server != "", rfc2136}, {"keyName", d.KeyName != "", rfc2136}, {"algorithm", d.Algorithm != "", rfc2136},
		{"hostedZoneID", d.HostedZoneID != "", route53}, {"visibility", d.Visibility != "", route53},
		{"endpoint", d.Endpoint != "", route53}, {"region", d.Region != "", route53}, {"instanceRole", d.InstanceRole, route53},
		{"credentials", d.Credentials != nil, both}, {"credentialsSecret", d.CredentialsSecret != "", both},
	} {
		if row.set && !slices.Contains(row.providers, d.Provider) {
			p.fail("api.dns."+row.field, "", "is for the provider %s, and this is %s", strings.Join(row.providers, " or "), d.Provider)
		}
	}
	return true
}

func (p *parser) checkDNSCredentials() {
	d := p.API.DNS
	switch sources := slices.DeleteFunc([]bool{d.Credentials != nil, d.CredentialsSecret != "", d.InstanceRole}, func(set bool) bool { return !set }); {
	case len(sources) > 1:
		p.fail("api.dns", "", "takes only one of credentials, credentialsSecret and instanceRole")
	case len(sources) == 0:
		d.CredentialsSecret = defaultDNSSecret
		p.warn("api.dns", "", "has no credentials, so no record is made until you run: kubectl -n kube-system create secret generic %s --from-file=FILE", defaultDNSSecret)
	}
	p.loadCredentials("api.dns.credentials", d.Credentials, func(text string) (_ string, err error) {
		if d.Provider == dnsrecords.RFC2136 {
			_, err = dnskey.ParseTSIG(text, d.KeyName, d.Algorithm)
		} else {
			_, err = dnskey.ParseAWS(text)
		}
		return text, err
	})
}

func balancerTargets(text string) (string, error) {
	targets := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
	for i, target := range targets {
		if _, _, err := net.SplitHostPort(target); err == nil || strings.Contains(target, "://") {
			return "", errors.New("must be only a name or addresses: a DNS record has no scheme or port, and clients use api.endpoint's")
		}
		var err error
		if targets[i], err = hostName(target); err != nil {
			return "", err
		}
		if len(targets) > 1 && dnsrecords.To(targets[i]).Type == dnsrecords.CNAME {
			return "", errors.New("must be one name, or else addresses: a CNAME has one target")
		}
	}
	if len(targets) == 0 {
		return "", errors.New("needs a name or an address")
	}
	return strings.Join(targets, ", "), nil
}

func dnsServer(text string) (string, error) {
	if strings.Contains(text, "://") {
		return "", errors.New("must be a name or an address, with a port if that is not 53")
	}
	return hostPort(text, 53)
}
