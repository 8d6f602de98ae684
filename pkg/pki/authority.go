package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// Backdate is how long before its making a certificate becomes valid.
	// It covers a machine whose hardware clock keeps local time, in any zone.
	Backdate = 24 * time.Hour
	// Year is a certificate's lifetime unless its request says otherwise.
	Year = 365 * 24 * time.Hour

	authorityLifetime = 10 * Year
)

// Authority is a certificate authority with its key.
type Authority struct {
	Cert *x509.Certificate
	Key  crypto.Signer
	// Chain holds the authorities above Cert, nearest first. It is empty for a root.
	Chain []*x509.Certificate
}

// NewAuthority makes a root with a new key.
func NewAuthority(commonName string, now time.Time) (*Authority, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	return SelfSign(commonName, key, now)
}

// SelfSign makes a root from a key that exists.
func SelfSign(commonName string, key crypto.Signer, now time.Time) (*Authority, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             now.Add(-Backdate),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	cert, err := sign(template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &Authority{Cert: cert, Key: key}, nil
}

// ParseAuthority reads an authority. certPEM holds the key's certificate and any of those above it, in any order.
// It does not look at the clock: Issue and ValidAt do.
func ParseAuthority(certPEM, keyPEM []byte) (*Authority, error) {
	certs, err := ParseCerts(certPEM)
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return Matches(cert, key) })
	if i < 0 {
		return nil, fmt.Errorf("the private key does not belong to the certificate %q", certs[0].Subject)
	}
	cert := certs[i]
	if !cert.IsCA {
		return nil, fmt.Errorf("%q is not a certificate authority: it lacks basicConstraints CA:TRUE", cert.Subject)
	}
	if cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return nil, fmt.Errorf("%q may not sign certificates: its keyUsage lacks keyCertSign", cert.Subject)
	}
	chain, err := orderChain(cert, certs)
	if err != nil {
		return nil, err
	}
	return &Authority{Cert: cert, Key: key, Chain: chain}, nil
}

// orderChain refuses a stranger among the certificates, because the cluster would trust whatever it signs.
func orderChain(cert *x509.Certificate, certs []*x509.Certificate) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	for last := cert; ; {
		if certs = slices.DeleteFunc(certs, last.Equal); len(certs) == 0 {
			return chain, nil
		}
		i := slices.IndexFunc(certs, func(issuer *x509.Certificate) bool { return last.CheckSignatureFrom(issuer) == nil })
		if i < 0 {
			return nil, fmt.Errorf("the certificate %q is not in the chain above %q", certs[0].Subject, cert.Subject)
		}
		last = certs[i]
		chain = append(chain, last)
	}
}

// Certs returns the signing certificate and then its chain.
func (a *Authority) Certs() []*x509.Certificate {
	return append([]*x509.Certificate{a.Cert}, a.Chain...)
}

// ValidAt returns an error unless the authority and its whole chain are valid at that time.
func (a *Authority) ValidAt(now time.Time) error {
	var errs []error
	for _, cert := range a.Certs() {
		switch {
		case !now.Before(cert.NotAfter):
			errs = append(errs, fmt.Errorf("the authority %q expired at %s", cert.Subject, cert.NotAfter.Format(time.RFC3339)))
		case now.Before(cert.NotBefore):
			errs = append(errs, fmt.Errorf("the authority %q is not valid until %s; check this machine's clock",
				cert.Subject, cert.NotBefore.Format(time.RFC3339)))
		}
	}
	return errors.Join(errs...)
}

// NotAfter returns the time at which the first of the authority and its chain expires.
func (a *Authority) NotAfter() time.Time {
	return slices.MinFunc(a.Certs(), func(x, y *x509.Certificate) int { return x.NotAfter.Compare(y.NotAfter) }).NotAfter
}

func sign(template, issuer *x509.Certificate, public crypto.PublicKey, key crypto.Signer) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, public, key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}
