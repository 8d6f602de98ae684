package pki

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Request says what a certificate is to state.
type Request struct {
	CommonName    string
	Organizations []string
	// Names are DNS names and IP addresses. Their order and letter case do not matter.
	Names          []string
	Server, Client bool
	// Lifetime is one year when zero.
	Lifetime time.Duration
}

// Issue signs a certificate for key. It is backdated, and never outlives the authority or its chain.
func (a *Authority) Issue(r Request, key crypto.Signer, now time.Time) (*x509.Certificate, error) {
	return a.IssueFor(r, key.Public(), now)
}

// IssueFor is Issue for a key that somebody else holds.
func (a *Authority) IssueFor(r Request, key crypto.PublicKey, now time.Time) (*x509.Certificate, error) {
	// A certificate with no extended key usage is good for everything.
	if !r.Server && !r.Client {
		return nil, fmt.Errorf("the request for %q is for neither a server nor a client", r.CommonName)
	}
	if err := a.ValidAt(now); err != nil {
		return nil, err
	}
	template := r.template()
	template.NotBefore = now.Add(-Backdate)
	template.NotAfter = now.Add(cmp.Or(r.Lifetime, Year))
	if last := a.NotAfter(); template.NotAfter.After(last) {
		template.NotAfter = last
	}
	if _, ok := key.(*rsa.PublicKey); ok {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	cert, err := sign(template, a.Cert, key, a.Key)
	if err != nil {
		return nil, err
	}
	if err := a.permits(cert, now); err != nil {
		return nil, fmt.Errorf("the authority %q may not issue a certificate for %q: %w", a.Cert.Subject, r.CommonName, err)
	}
	return cert, nil
}

// permits verifies as a peer would, so that constraints on names, usages and path length show now and not in a handshake.
func (a *Authority) permits(cert *x509.Certificate, now time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	certs := a.Certs()
	options.Roots.AddCert(certs[len(certs)-1])
	for _, intermediate := range certs[:len(certs)-1] {
		options.Intermediates.AddCert(intermediate)
	}
	for _, usage := range cert.ExtKeyUsage {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := cert.Verify(options); err != nil {
			return err
		}
	}
	return nil
}

// Covers returns nil when the authority signed cert and cert says exactly what r asks. It does not look at the clock.
func (a *Authority) Covers(cert *x509.Certificate, r Request) error {
	if err := cert.CheckSignatureFrom(a.Cert); err != nil {
		return fmt.Errorf("it is not signed by %q", a.Cert.Subject)
	}
	want := r.template()
	switch {
	case cert.IsCA:
		return errors.New("it is a certificate authority")
	case cert.Subject.CommonName != r.CommonName || !slices.Equal(set(cert.Subject.Organization), set(r.Organizations)):
		return fmt.Errorf("its subject is %q, not %q", cert.Subject, want.Subject)
	case !slices.Equal(Names(cert), Names(want)):
		return fmt.Errorf("its names are %v, not %v", Names(cert), Names(want))
	case !slices.Equal(set(cert.ExtKeyUsage), set(want.ExtKeyUsage)):
		return errors.New("it is for other uses")
	}
	return nil
}

// Names returns a certificate's DNS names and addresses, sorted.
func Names(cert *x509.Certificate) []string {
	var names []string
	for _, name := range cert.DNSNames {
		names = append(names, strings.ToLower(name))
	}
	for _, address := range cert.IPAddresses {
		names = append(names, address.String())
	}
	return set(names)
}

func (r Request) template() *x509.Certificate {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.CommonName, Organization: r.Organizations},
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	if r.Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if r.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, name := range set(r.Names) {
		if address, err := netip.ParseAddr(name); err == nil {
			template.IPAddresses = append(template.IPAddresses, address.Unmap().AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, strings.ToLower(name))
		}
	}
	template.DNSNames = set(template.DNSNames)
	return template
}

func set[T cmp.Ordered](values []T) []T { return slices.Compact(slices.Sorted(slices.Values(values))) }
