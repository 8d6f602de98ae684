package render

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"keelson.dev/keelson/pkg/pki"
)

// renewWithin is how near to its end a certificate is issued again.
const renewWithin = 90 * 24 * time.Hour

// keyring works out what tls/ should hold, from what it holds now. It writes nothing.
type keyring struct {
	dir string
	now time.Time
	// rendered is set when an earlier render finished here, so that a missing file was lost and not merely never written.
	rendered bool
	// files has each key before its certificate. A render cut short then never leaves a certificate without its key.
	files []File
	// made names the keys that are new.
	made []string
}

type keyPair struct{ cert, key []byte }

func (k *keyring) path(name string) string { return filepath.Join(k.dir, name) }

// read returns nil for a file that does not exist. An empty file is not nil: it is damaged.
func (k *keyring) read(name string) ([]byte, error) {
	data, err := os.ReadFile(k.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		// A link to a volume that is not mounted is no licence to make a new key.
		if _, linkErr := os.Lstat(k.path(name)); linkErr != nil {
			return nil, nil
		}
	}
	return data, err
}

func (k *keyring) keep(name string, data []byte, secret bool) {
	k.files = append(k.files, File{Name: name, Data: data, Secret: secret})
}

func (k *keyring) damaged(name string, err error) error {
	return fmt.Errorf("%s cannot be used: %w\n  render never replaces a key; restore the file from a backup", k.path(name), err)
}

// key returns a pair's key, making one if there is none.
func (k *keyring) key(pair Pair, generate func() (crypto.Signer, error)) (crypto.Signer, []byte, error) {
	data, err := k.read(pair.Key())
	if err != nil {
		return nil, nil, err
	}
	if data == nil {
		key, err := generate()
		if err != nil {
			return nil, nil, err
		}
		if data, err = pki.EncodeKey(key); err != nil {
			return nil, nil, err
		}
		k.made = append(k.made, pair.Key())
	}
	key, err := pki.ParseKey(data)
	if err != nil {
		return nil, nil, k.damaged(pair.Key(), err)
	}
	k.keep(pair.Key(), data, true)
	return key, data, nil
}

// lost returns a generator that refuses: public, which exists, shows that there has been a key that others rely on.
func (k *keyring) lost(pair Pair, public string) func() (crypto.Signer, error) {
	return func() (crypto.Signer, error) {
		return nil, fmt.Errorf("%s has no key beside it\n  restore %s, or render a new cluster into an empty directory", k.path(public), k.path(pair.Key()))
	}
}

func (k *keyring) authority(pair Pair, commonName string) (*pki.Authority, error) {
	cert, err := k.read(pair.Cert())
	if err != nil {
		return nil, err
	}
	generate, before := pki.NewKey, len(k.made)
	if cert != nil {
		generate = k.lost(pair, pair.Cert())
	}
	key, keyPEM, err := k.key(pair, generate)
	if err != nil {
		return nil, err
	}
	var authority *pki.Authority
	switch {
	case cert != nil:
		if authority, err = pki.ParseAuthority(cert, keyPEM); err == nil {
			err = authority.ValidAt(k.now)
		}
	case k.rendered && len(k.made) == before:
		err = errors.New("it is missing, though its key is there")
	default:
		authority, err = pki.SelfSign(commonName, key, k.now)
	}
	if err != nil {
		return nil, k.damaged(pair.Cert(), err)
	}
	k.keep(pair.Cert(), pki.EncodeCerts(authority.Certs()...), false)
	return authority, nil
}

// current returns a pair's certificate if it is whole and belongs to the key.
func (k *keyring) current(pair Pair, key crypto.Signer) *x509.Certificate {
	data, _ := k.read(pair.Cert()) // a certificate that cannot be read is simply issued again
	certs, err := pki.ParseCerts(data)
	if err != nil || !pki.Matches(certs[0], key) || k.now.Before(certs[0].NotBefore) {
		return nil
	}
	return certs[0]
}

func (k *keyring) leaf(pair Pair, authority *pki.Authority, request pki.Request) (keyPair, error) {
	key, keyPEM, err := k.key(pair, pki.NewKey)
	if err != nil {
		return keyPair{}, err
	}
	cert := k.current(pair, key)
	if cert == nil || authority.Covers(cert, request) != nil ||
		cert.NotAfter.Sub(k.now) < renewWithin && cert.NotAfter.Before(authority.NotAfter()) {
		if cert, err = authority.Issue(request, key, k.now); err != nil {
			return keyPair{}, fmt.Errorf("issue %s: %w", pair.Cert(), err)
		}
	}
	certPEM := pki.EncodeCerts(cert)
	k.keep(pair.Cert(), certPEM, false)
	return keyPair{certPEM, keyPEM}, nil
}

func (k *keyring) serviceAccount() error {
	generate := pki.NewRSAKey
	if _, err := os.Lstat(k.path(ServiceAccountPublic)); err == nil {
		generate = k.lost(ServiceAccount, ServiceAccountPublic)
	}
	key, _, err := k.key(ServiceAccount, generate)
	if err != nil {
		return err
	}
	public, err := pki.EncodePublicKey(key.Public())
	if err != nil {
		return err
	}
	k.keep(ServiceAccountPublic, public, false)
	// The certificate is only another wrapping of the public key. It signs itself, so it is nobody's credential.
	cert := k.current(ServiceAccount, key)
	if cert == nil {
		own, err := pki.SelfSign("service-account", key, k.now)
		if err != nil {
			return err
		}
		cert = own.Cert
	}
	k.keep(ServiceAccount.Cert(), pki.EncodeCerts(cert), false)
	return nil
}
