package credentials

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

// pair is as much of a leaf as could be read.
type pair struct {
	cert *x509.Certificate
	key  crypto.Signer
	// data is the file at the leaf's path.
	data []byte
}

func (l leaf) keyPath() string { return strings.TrimSuffix(l.path, ".crt") + ".key" }

// read returns the leaf's pair and why it cannot be used, if it cannot. With no authority, it does not ask who signed.
func (l leaf) read(root layout.Root, authority *pki.Authority, now time.Time) (pair, error) {
	data, readErr := os.ReadFile(root.Path(l.path))
	certPEM, keyPEM, whole := data, data, true
	switch l.form {
	case twoFiles:
		keyPEM, _ = os.ReadFile(root.Path(l.keyPath()))
	case embedded:
		var ca []byte
		if authority != nil {
			ca = pki.EncodeCerts(authority.Cert)
		}
		certPEM, keyPEM, whole = embeddedPair(data, ca)
	}
	found := pair{data: data}
	if key, err := pki.ParseKey(keyPEM); err == nil {
		found.key = key
	}
	certs, certErr := pki.ParseCerts(certPEM)
	switch {
	case errors.Is(readErr, fs.ErrNotExist):
		return found, errors.New("it is missing")
	case readErr != nil:
		return found, readErr
	case certErr != nil:
		return found, fmt.Errorf("it is damaged: %w", certErr)
	case !whole:
		return found, errors.New("it does not lead to this cluster")
	}
	found.cert = certs[0]
	return found, l.fault(found, authority, now)
}

func (l leaf) fault(p pair, authority *pki.Authority, now time.Time) error {
	switch {
	case p.key == nil:
		return errors.New("its key is missing or damaged")
	case !pki.Matches(p.cert, p.key):
		return errors.New("its key is another certificate's")
	}
	if err := validAt(p.cert, now); err != nil || authority == nil {
		return err
	}
	return authority.Covers(p.cert, l.request)
}

func validAt(cert *x509.Certificate, now time.Time) error {
	switch {
	case !now.Before(cert.NotAfter):
		return fmt.Errorf("it expired at %s", cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("it is not valid until %s", cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// due reports whether a sound certificate is old enough to be renewed, and a new one would last longer.
func (l leaf) due(cert *x509.Certificate, authority *pki.Authority, now time.Time) bool {
	return now.After(l.renewAt(cert)) && cert.NotAfter.Before(authority.NotAfter())
}

func (l leaf) renewAt(cert *x509.Certificate) time.Time {
	life := cert.NotAfter.Sub(cert.NotBefore)
	if l.form == behindLink {
		// A kubelet rotates it by nine tenths of its life, unless something stops that.
		return cert.NotAfter.Add(-life / 20)
	}
	return cert.NotAfter.Add(-life / 3)
}

// reissue keeps a key that is whole, so that the old certificate goes on working until the new one has replaced it.
func (l leaf) reissue(old pair, authority *pki.Authority, now time.Time) (fresh pair, err error) {
	if fresh.key = old.key; fresh.key == nil {
		if fresh.key, err = pki.NewKey(); err != nil {
			return pair{}, err
		}
	}
	fresh.cert, err = authority.Issue(l.request, fresh.key, now)
	return fresh, err
}

// files returns what the disk should hold for a pair, in the order of writing.
func (l leaf) files(p pair, authority *pki.Authority, now time.Time) ([]file, error) {
	certs := []*x509.Certificate{p.cert}
	if l.request.Server && l.authority == clusterCA {
		// For clients that trust only a root further up, and for a machine that joins, which has only a fingerprint.
		certs = append(certs, authority.Certs()...)
	}
	cert := pki.EncodeCerts(certs...)
	key, err := pki.EncodeKey(p.key)
	if err != nil {
		return nil, err
	}
	stored := p.data != nil
	switch {
	case l.form == twoFiles:
		return []file{{l.keyPath(), key, secret}, {l.path, cert, public}}, nil
	case l.form == onePEM:
		return []file{{l.path, slices.Concat(cert, key), secret}}, nil
	case l.form == embedded && stored:
		return []file{{l.path, p.data, secret}}, nil
	case l.form == embedded:
		data, err := embeddingKubeconfig(pki.EncodeCerts(authority.Cert), cert, key)
		return []file{{l.path, data, secret}}, err
	case stored:
		return nil, nil
	}
	dated := path.Join(path.Dir(l.path), now.UTC().Format("kubelet-client-2006-01-02-15-04-05.pem"))
	return []file{{dated, slices.Concat(cert, key), secret}}, nil
}
