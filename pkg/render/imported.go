package render

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

// userAuthority takes the user's own CA as the cluster's.
func (k *keyring) userAuthority(certPath, keyPath string) (*pki.Authority, error) {
	refuse := func(flag, value string, err error) error {
		return config.Problems{{Flag: flag, Value: value, Message: err.Error()}}
	}
	if certPath == "" || keyPath == "" {
		return nil, config.Problems{{Flag: "--ca-certificate-path and --ca-private-key-path", Message: "go together: give both"}}
	}
	key, keyPEM, err := importKey(keyPath)
	if err != nil {
		return nil, refuse("--ca-private-key-path", keyPath, err)
	}
	certs, err := importCerts(certPath)
	if err != nil {
		return nil, refuse("--ca-certificate-path", certPath, err)
	}
	authority, err := pki.ParseAuthority(pki.EncodeCerts(certs...), keyPEM)
	if err == nil {
		err = authority.ValidAt(k.now)
	}
	if err != nil {
		return nil, refuse("--ca-certificate-path", certPath, err)
	}
	// A renewed certificate for the same key and subject is the same authority.
	if existing, err := importCerts(k.path(CA.Cert())); err == nil &&
		(!pki.Matches(existing[0], key) || !bytes.Equal(existing[0].RawSubject, authority.Cert.RawSubject)) {
		return nil, fmt.Errorf("%s is a different CA from the one in %s, %q\n  a cluster's CA cannot be replaced; render a new cluster into an empty directory",
			certPath, k.path(CA.Cert()), existing[0].Subject)
	}
	if err := k.adopt(CA, key, keyPEM); err != nil {
		return nil, err
	}
	k.keep(CA.Cert(), pki.EncodeCerts(authority.Certs()...), false)
	return authority, nil
}

// adopt keeps a key of the user's, unless another is in its place.
func (k *keyring) adopt(pair Pair, key crypto.Signer, keyPEM []byte) error {
	existing, err := k.read(pair.Key())
	if err != nil {
		return err
	}
	if existing != nil {
		old, err := pki.ParseKey(existing)
		if err != nil {
			return k.damaged(pair.Key(), err)
		}
		if !pki.Matches(&x509.Certificate{PublicKey: old.Public()}, key) {
			return fmt.Errorf("%s is a different key from the one given\n  render never replaces a key; move that file away if you mean to", k.path(pair.Key()))
		}
		keyPEM = existing
	}
	k.keep(pair.Key(), keyPEM, true)
	return nil
}

// externalEtcd takes the credentials for an etcd that somebody else runs.
func (k *keyring) externalEtcd(cfg *config.Cluster) error {
	if _, err := os.Lstat(k.path(EtcdCA.Key())); err == nil {
		return fmt.Errorf("%s was rendered with an etcd of its own, whose CA would be lost\n  render into an empty directory, or move %s away",
			k.dir, k.path("tls/etcd"))
	}
	given := *cfg.Etcd.External
	paths := config.ExternalEtcd{CA: cfg.Path(given.CA), Certificate: cfg.Path(given.Certificate), Key: cfg.Path(given.Key)}
	if given.CA == "" {
		paths = config.ExternalEtcd{CA: k.path(EtcdCA.Cert()), Certificate: k.path(EtcdClient.Cert()), Key: k.path(EtcdClient.Key())}
		if _, err := os.Stat(paths.CA); err != nil {
			return config.Problems{noEtcdCredentials(cfg)}
		}
	}
	var problems config.Problems
	check := func(field, path string, err error) {
		if err != nil {
			problems = append(problems, cfg.ProblemAt("etcd.external."+field, path, "%v", err))
		}
	}
	roots, err := importCerts(paths.CA)
	check("ca", paths.CA, err)
	certs, err := importCerts(paths.Certificate)
	check("certificate", paths.Certificate, err)
	key, keyPEM, err := importKey(paths.Key)
	check("key", paths.Key, err)
	// etcd may trust another CA for clients than the one that signed its servers, so the two are not compared.
	if len(problems) == 0 && !pki.Matches(certs[0], key) {
		check("key", paths.Key, fmt.Errorf("is not the key of the certificate %q", certs[0].Subject))
	}
	if len(certs) > 0 && k.now.After(certs[0].NotAfter) {
		check("certificate", paths.Certificate, fmt.Errorf("expired at %s", certs[0].NotAfter.Format(time.RFC3339)))
	}
	if len(problems) > 0 {
		return problems
	}
	if err := k.adopt(EtcdClient, key, keyPEM); err != nil {
		return err
	}
	k.keep(EtcdClient.Cert(), pki.EncodeCerts(certs...), false)
	k.keep(EtcdCA.Cert(), pki.EncodeCerts(roots...), false)
	return nil
}

func noEtcdCredentials(cfg *config.Cluster) config.Problem {
	return cfg.ProblemAt("etcd.external.endpoints", cfg.Etcd.External.Endpoints[0],
		"an external etcd needs its CA and a client certificate: give --etcd-ca-path, --etcd-certificate-path and --etcd-private-key-path")
}

// importCerts returns only certificates, so that a key in the same file never reaches one that all may read.
func importCerts(path string) ([]*x509.Certificate, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return pki.ParseCerts(data)
}

// importKey returns a key, and its file's text if that is the key alone.
func importKey(path string) (crypto.Signer, []byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	key, err := pki.ParseKey(data)
	if begin := []byte("-----BEGIN"); err == nil && (!bytes.HasPrefix(data, begin) || bytes.Count(data, begin) > 1) {
		data, err = pki.EncodeKey(key)
	}
	return key, data, err
}
