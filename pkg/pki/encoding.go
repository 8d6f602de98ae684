// Package pki makes and checks certificate authorities, certificates and keys. It does no I/O.
package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

const rsaBits = 2048

// NewKey returns an ECDSA P-256 key.
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// NewRSAKey returns an RSA key, for service-account tokens: some outside verifiers know only RS256.
func NewRSAKey() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, rsaBits) }

// EncodeKey returns a private key as PKCS #8 in PEM.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// EncodePublicKey returns a public key as PKIX in PEM.
func EncodePublicKey(key crypto.PublicKey) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), nil
}

// ParseKey returns the first private key in PEM text: RSA or ECDSA, as PKCS #1, PKCS #8 or SEC 1.
// It skips other blocks, so the text may hold certificates too.
func ParseKey(data []byte) (crypto.Signer, error) {
	for _, block := range blocks(data) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, errors.New("the private key is encrypted; decrypt it first: openssl pkey -in KEY -out PLAIN")
		}
		return parseKeyBlock(block)
	}
	return nil, errors.New("no private key in PEM format")
}

func parseKeyBlock(block *pem.Block) (crypto.Signer, error) {
	var key any
	var err error
	switch block.Type {
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	if err != nil {
		return nil, fmt.Errorf("the private key cannot be read: %w", err)
	}
	switch key := key.(type) {
	case *ecdsa.PrivateKey:
		return key, nil
	case *rsa.PrivateKey:
		if bits := key.N.BitLen(); bits < rsaBits {
			return nil, fmt.Errorf("the RSA key has %d bits, and needs at least %d", bits, rsaBits)
		}
		return key, nil
	}
	return nil, fmt.Errorf("the private key is %T, and Kubernetes signs only with RSA or ECDSA", key)
}

// EncodeCerts returns certificates in PEM, in the order given.
func EncodeCerts(certs ...*x509.Certificate) []byte {
	var data []byte
	for _, cert := range certs {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return data
}

// ParseCerts returns every certificate in PEM text, which must hold at least one. It skips other blocks.
func ParseCerts(data []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for _, block := range blocks(data) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d cannot be read: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	// pem.Decode passes over a block that is cut short or garbled.
	if len(certs) < bytes.Count(data, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, errors.New("a certificate is cut short or garbled")
	}
	if len(certs) == 0 {
		return nil, errors.New("no certificate in PEM format")
	}
	return certs, nil
}

func blocks(data []byte) []*pem.Block {
	// Files from Windows begin with a byte-order mark, and a chain joined from them has several.
	data = bytes.ReplaceAll(data, []byte("\uFEFF"), nil)
	var all []*pem.Block
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block)
	}
	return all
}

// Fingerprint returns the SHA-256 of a certificate's public key info, in hex. It outlasts a renewal.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Matches reports whether cert is a certificate for key.
func Matches(cert *x509.Certificate, key crypto.Signer) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(cert.PublicKey)
}
