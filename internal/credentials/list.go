package credentials

import (
	"crypto/x509"
	"slices"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// Renewer is who replaces a certificate before it expires.
type Renewer string

// The renewers.
const (
	ByNode       Renewer = "node"
	ByKubelet    Renewer = "kubelet"
	ByController Renewer = "controller"
	// ByNobody is for the authorities, and for what the user has brought.
	ByNobody Renewer = "nobody"
)

// Certificate describes one certificate. It holds nothing secret.
type Certificate struct {
	// Name is a file on the node, or the address at which the certificate is served.
	Name      string    `json:"name"`
	Authority bool      `json:"authority"`
	Subject   string    `json:"subject,omitempty"`
	Issuer    string    `json:"issuer,omitempty"`
	Serial    string    `json:"serial,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	NotAfter  time.Time `json:"notAfter,omitzero"`
	RenewedBy Renewer   `json:"renewedBy"`
	// RenewAt is when that is done at the latest.
	RenewAt time.Time `json:"renewAt,omitzero"`
	// Problem says why it cannot be used now.
	Problem string `json:"problem,omitempty"`
	// Pending says why its program is not known to use it yet.
	Pending string `json:"pending,omitempty"`

	// Parsed is nil if it could not be read.
	Parsed *x509.Certificate `json:"-"`
}

// Describe returns a certificate as one that nobody renews.
func Describe(name string, cert *x509.Certificate, now time.Time) Certificate {
	c := Certificate{
		Name: name, Authority: cert.IsCA, Subject: cert.Subject.CommonName, Issuer: cert.Issuer.CommonName, Serial: cert.SerialNumber.Text(16),
		NotBefore: cert.NotBefore, NotAfter: cert.NotAfter, RenewedBy: ByNobody, Parsed: cert,
	}
	if err := validAt(cert, now); err != nil {
		c.Problem = err.Error()
	}
	return c
}

// Ending reports whether somebody should act: a year before an authority expires, 90 days before another certificate
// that nobody renews, but not before the last third of its life; and when a renewal is an hour late.
func (c Certificate) Ending(now time.Time) bool {
	if c.NotAfter.IsZero() {
		return false
	}
	if c.RenewedBy != ByNobody {
		return !c.RenewAt.IsZero() && now.After(c.RenewAt.Add(time.Hour))
	}
	notice := 90 * 24 * time.Hour
	if c.Authority {
		notice = pki.Year
	}
	return c.NotAfter.Sub(now) < min(notice, c.NotAfter.Sub(c.NotBefore)/3)
}

// List describes every certificate that a node has, authorities first. It leaves out mere copies.
func List(root layout.Root, node nodestate.Node, now time.Time) []Certificate {
	s := takeSurvey(root, node, now)
	files := []string{clusterCA.cert()}
	if node.IsServer() {
		files = append(files, chainFile, frontProxyCA.cert(), kubeletCA.cert(), etcdCA.cert())
	} else {
		s.leaves = append(s.leaves, kubeletServing(node))
	}
	if node.IsServer() && hasExternalEtcd(root, node) {
		files = append(files, etcdClientCert)
	}
	var list []Certificate
	for _, path := range files {
		certs, err := parseFile(root.Path(path), pki.ParseCerts)
		if err != nil {
			list = append(list, Certificate{Name: path, Authority: path != etcdClientCert, RenewedBy: ByNobody, Problem: err.Error()})
		}
		for _, cert := range certs {
			if !slices.ContainsFunc(list, func(other Certificate) bool { return cert.Equal(other.Parsed) }) {
				list = append(list, Describe(path, cert, now))
			}
		}
	}
	for _, l := range s.leaves {
		list = append(list, l.describe(root, node, s.authorities[l.authority], now))
	}
	return list
}

func (l leaf) describe(root layout.Root, node nodestate.Node, authority *pki.Authority, now time.Time) Certificate {
	c := Certificate{Name: l.path}
	found, err := l.read(root, authority, now)
	if found.cert != nil {
		// One that ends with its authority is not renewed.
		if c = Describe(l.path, found.cert, now); authority == nil || c.NotAfter.Before(authority.NotAfter()) {
			c.RenewAt = l.renewAt(found.cert)
		}
	}
	if err != nil {
		c.Problem = err.Error()
	}
	switch {
	case l.form == behindLink:
		if c.RenewedBy = ByKubelet; exists(root.Path(kubeletMarker)) {
			c.Pending = "the kubelet has yet to be restarted with it"
		}
	case node.IsServer():
		c.RenewedBy = ByNode
	default:
		c.RenewedBy = ByController
	}
	return c
}
