package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func intermediate(parent *Authority, name string, key crypto.Signer, change func(*x509.Certificate)) *x509.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now, NotAfter: now.Add(Year / 2),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if change != nil {
		change(template)
	}
	return must(sign(template, parent.Cert, key.Public(), parent.Key))
}

func TestIssueAndCovers(t *testing.T) {
	ca := must(NewAuthority("ca", now))
	request := Request{CommonName: "a", Organizations: []string{"x", "y"}, Names: []string{"B.example", "::1", "192.0.2.1"}, Server: true}
	cert := must(ca.Issue(request, must(NewKey()), now))
	if !cert.NotBefore.Equal(now.Add(-Backdate)) || !cert.NotAfter.Equal(now.Add(Year)) {
		t.Errorf("valid from %v to %v", cert.NotBefore, cert.NotAfter)
	}
	request.Names = []string{"192.0.2.1", "0::1", "b.example", "b.EXAMPLE"}
	if err := ca.Covers(cert, request); err != nil {
		t.Error(err)
	}
	if must(NewAuthority("ca", now)).Covers(cert, request) == nil {
		t.Error("another authority covers it")
	}
	for i, change := range []func(*Request){
		func(r *Request) { r.CommonName = "b" },
		func(r *Request) { r.Organizations = nil },
		func(r *Request) { r.Names = r.Names[1:] },
		func(r *Request) { r.Client = true },
	} {
		other := request
		if change(&other); ca.Covers(cert, other) == nil {
			t.Errorf("change %d went unnoticed", i)
		}
	}
}

func TestChainInAnyOrderAndKeyInAnyForm(t *testing.T) {
	root := must(NewAuthority("root", now))
	middle := &Authority{Key: must(NewKey())}
	middle.Cert = intermediate(root, "middle", middle.Key, nil)
	rsaKey, ecKey := must(NewRSAKey()), must(NewKey())
	for _, keyPEM := range [][]byte{
		must(EncodeKey(rsaKey)),
		must(EncodeKey(ecKey)),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey.(*rsa.PrivateKey))}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(ecKey.(*ecdsa.PrivateKey)))}),
	} {
		want := []*x509.Certificate{intermediate(middle, "own", must(ParseKey(keyPEM)), nil), middle.Cert, root.Cert}
		for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
			ca := must(ParseAuthority(EncodeCerts(want[order[0]], want[order[1]], want[order[2]]), keyPEM))
			if !slices.EqualFunc(ca.Certs(), want, (*x509.Certificate).Equal) {
				t.Errorf("order %v was not sorted", order)
			}
			if leaf := must(ca.Issue(Request{CommonName: "a", Client: true}, ecKey, now)); !leaf.NotAfter.Equal(ca.Cert.NotAfter) {
				t.Errorf("the leaf ends at %v, and its authority at %v", leaf.NotAfter, ca.Cert.NotAfter)
			}
		}
	}
}

func TestUnfitAuthorities(t *testing.T) {
	root, key := must(NewAuthority("root", now)), must(NewKey())
	with := func(change func(*x509.Certificate)) []byte {
		return EncodeCerts(intermediate(root, "own", key, change))
	}
	for want, certPEM := range map[string][]byte{
		"does not belong":             EncodeCerts(root.Cert),
		"not in the chain":            append(with(nil), EncodeCerts(must(NewAuthority("stranger", now)).Cert)...),
		"cut short":                   append(with(nil), EncodeCerts(root.Cert)[:100]...),
		"not a certificate authority": with(func(c *x509.Certificate) { c.IsCA = false }),
		"keyCertSign":                 with(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCRLSign }),
		"expired":                     with(func(c *x509.Certificate) { c.NotAfter = now }),
		"not valid until":             with(func(c *x509.Certificate) { c.NotBefore = now.Add(time.Hour) }),
		"not permitted":               with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }),
		"key usage":                   with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }),
	} {
		ca, err := ParseAuthority(certPEM, must(EncodeKey(key)))
		if err == nil {
			_, err = ca.Issue(Request{CommonName: "a", Names: []string{"kubernetes.default"}, Server: true}, key, now)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
