// Package credentials keeps a node's keys, certificates and kubeconfigs. A server issues its own, from the authorities on its disk.
package credentials

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

// authorityName is the path of an authority's two files without .crt or .key, under tls/ and layout.PKI alike.
type authorityName string

const (
	clusterCA    authorityName = "ca"
	frontProxyCA authorityName = "front-proxy-ca"
	kubeletCA    authorityName = "kubelet-ca"
	etcdCA       authorityName = "etcd/ca"
)

func (n authorityName) cert() string { return layout.PKI + "/" + string(n) + ".crt" }
func (n authorityName) key() string  { return layout.PKI + "/" + string(n) + ".key" }

const (
	etcdDir              = layout.PKI + "/etcd"
	chainFile            = layout.PKI + "/ca-chain.crt"
	serviceAccountKey    = layout.PKI + "/sa.key"
	serviceAccountPublic = layout.PKI + "/sa.pub"
	etcdClientCert       = layout.PKI + "/apiserver-etcd-client.crt"
	etcdClientKey        = layout.PKI + "/apiserver-etcd-client.key"

	public fs.FileMode = 0o644
	secret fs.FileMode = 0o600
)

// file is what one of the node's files should hold.
type file struct {
	path string
	data []byte
	mode fs.FileMode
}

func (f file) onDisk(root layout.Root) bool {
	return durable.Holds(root.Path(f.path), f.data, f.mode, durable.AnyOwner)
}

// InstallAuthorities copies the cluster's keys from an asset directory to the node.
// It reads them all before it writes any, and never replaces a whole key with another.
func InstallAuthorities(root layout.Root, assetDir string) error {
	return installAuthorities(root, assetDir, false)
}

// RestoreAuthorities is InstallAuthorities for a cluster that already runs. It keeps a valid client certificate
// for an external etcd, which may have been renewed since the asset directory was made.
func RestoreAuthorities(root layout.Root, assetDir string) error {
	var installed survey
	installed.readExternalEtcd(root, time.Now())
	return installAuthorities(root, assetDir, len(installed.lost) == 0)
}

func installAuthorities(root layout.Root, assetDir string, keepExternal bool) error {
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	defer unlock()
	tls := filepath.Join(assetDir, "tls")
	names := []authorityName{clusterCA, frontProxyCA, kubeletCA}
	files, err := serviceAccountAndEncryption(root, tls)
	errs := []error{err}
	if exists(filepath.Join(tls, "etcd/client.crt")) && !exists(filepath.Join(tls, "etcd/ca.key")) {
		if !keepExternal {
			external, err := externalEtcd(tls)
			files, errs = append(files, external...), append(errs, err)
		}
	} else {
		names = append(names, etcdCA)
	}
	for _, name := range names {
		authority, err := authorityFiles(root, tls, name)
		files, errs = append(files, authority...), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, f := range files {
		if err := durable.WriteFile(root.Path(f.path), f.data, f.mode); err != nil {
			return err
		}
	}
	return nil
}

func authorityFiles(root layout.Root, tls string, name authorityName) ([]file, error) {
	base := filepath.Join(tls, string(name))
	authority, err := readAuthority(base+".crt", base+".key")
	if err != nil {
		return nil, err
	}
	if installed, err := readAuthority(root.Path(name.cert()), root.Path(name.key())); err == nil && !pki.Matches(installed.Cert, authority.Key) {
		return nil, fmt.Errorf("%s.key is not the key that this machine has in %s\n  use the asset directory that this machine was started with, or wipe it: bootstrap reset", base, name.key())
	}
	key, err := pki.EncodeKey(authority.Key)
	// The certificate stands alone, since whatever signed it would otherwise be trusted to name clients too.
	files := []file{{name.key(), key, secret}, {name.cert(), pki.EncodeCerts(authority.Cert), public}}
	if name == clusterCA {
		files = append(files, file{chainFile, pki.EncodeCerts(authority.Certs()...), public})
	}
	return files, err
}

func externalEtcd(tls string) ([]file, error) {
	ca, cert, key, err := readExternal(filepath.Join(tls, "etcd/ca.crt"), filepath.Join(tls, "etcd/client.crt"), filepath.Join(tls, "etcd/client.key"))
	return []file{{etcdCA.cert(), ca, public}, {etcdClientKey, key, secret}, {etcdClientCert, cert, public}}, err
}

// readExternal returns the checked and normalised files by which the node reaches an etcd that is not its cluster's own.
func readExternal(caPath, certPath, keyPath string) (ca, cert, key []byte, err error) {
	roots, caErr := parseFile(caPath, pki.ParseCerts)
	certs, certErr := parseFile(certPath, pki.ParseCerts)
	signer, keyErr := parseFile(keyPath, pki.ParseKey)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, nil, nil, err
	}
	if !pki.Matches(certs[0], signer) {
		return nil, nil, nil, fmt.Errorf("%s is not the key of %s", keyPath, certPath)
	}
	key, err = pki.EncodeKey(signer)
	return pki.EncodeCerts(roots...), pki.EncodeCerts(certs...), key, err
}

// serviceAccountAndEncryption prefers the node's copies: the cluster's tokens and Secrets depend on those.
func serviceAccountAndEncryption(root layout.Root, tls string) ([]file, error) {
	encryption, _, encryptionErr := readEncryption(root)
	if encryptionErr != nil {
		given := filepath.Join(tls, "encryption.yaml")
		if encryption, encryptionErr = parseFile(given, checkEncryption); encryptionErr == nil && outdated(root, encryption) {
			encryptionErr = fmt.Errorf("%s is lost, and the key in %s has been rotated since, so it cannot read the Secrets\n  %s", EncryptionFile, given, restoreEncryption)
		}
	}
	signer, signerErr := parseFile(root.Path(serviceAccountKey), pki.ParseKey)
	publicPath := root.Path(serviceAccountPublic)
	if signerErr != nil {
		signer, signerErr = parseFile(filepath.Join(tls, "service-account.key"), pki.ParseKey)
		publicPath = filepath.Join(tls, "service-account.pub")
	}
	if err := errors.Join(encryptionErr, signerErr); err != nil {
		return nil, err
	}
	key, keyErr := pki.EncodeKey(signer)
	verifiers, publicErr := publicKeys(publicPath, signer)
	return []file{{serviceAccountPublic, verifiers, public}, {serviceAccountKey, key, secret}, {EncryptionFile, encryption, secret}}, errors.Join(keyErr, publicErr)
}

// publicKeys returns the file at path if it is whole, since it may hold earlier keys too, and else the signer's key alone.
func publicKeys(path string, signer crypto.Signer) ([]byte, error) {
	own, err := pki.EncodePublicKey(signer.Public())
	if stored, _ := os.ReadFile(path); err == nil && bytes.Contains(stored, own) {
		return stored, nil
	}
	return own, err
}

func checkEncryption(data []byte) ([]byte, error) {
	var config struct {
		Kind      string
		Resources []struct{ Providers []any }
	}
	// The parser's own error could quote a key.
	if yaml.Unmarshal(data, &config) != nil || config.Kind != "EncryptionConfiguration" || len(config.Resources) == 0 || len(config.Resources[0].Providers) == 0 {
		return nil, errors.New("it is not an EncryptionConfiguration")
	}
	return data, nil
}

func readAuthority(certPath, keyPath string) (*pki.Authority, error) {
	cert, certErr := os.ReadFile(certPath)
	key, keyErr := os.ReadFile(keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	authority, err := pki.ParseAuthority(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certPath, filepath.Base(keyPath), err)
	}
	return authority, nil
}

func parseFile[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isRoot(cert *x509.Certificate) bool { return bytes.Equal(cert.RawIssuer, cert.RawSubject) }
