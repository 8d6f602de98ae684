package render

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

// The files and directories of an asset directory.
const (
	ConfigFile            = "cluster.yaml"
	ManifestsDir          = "manifests"
	BootstrapManifestsDir = "bootstrap-manifests"
	AdminKubeconfig       = "auth/kubeconfig"
	KubeletKubeconfig     = "auth/kubeconfig-kubelet"
	EncryptionConfig      = "tls/encryption.yaml"
	ServiceAccountPublic  = "tls/service-account.pub"
)

// Pair is a certificate and its key in an asset directory.
type Pair string

// The pairs. With an external etcd, EtcdCA has no key and EtcdClient exists; otherwise it is the other way round.
const (
	// CA's certificate file holds the signing certificate first, and then its chain.
	CA               Pair = "tls/ca"
	FrontProxyCA     Pair = "tls/front-proxy-ca"
	KubeletCA        Pair = "tls/kubelet-ca"
	EtcdCA           Pair = "tls/etcd/ca"
	EtcdClient       Pair = "tls/etcd/client"
	APIServer        Pair = "tls/apiserver"
	Admin            Pair = "tls/admin"
	KubeletBootstrap Pair = "tls/kubelet-bootstrap"
	ServiceAccount   Pair = "tls/service-account"
)

// Cert returns the name of the certificate's file.
func (p Pair) Cert() string { return string(p) + ".crt" }

// Key returns the name of the key's file.
func (p Pair) Key() string { return string(p) + ".key" }

// Assets is an asset directory that render has finished.
type Assets struct {
	Dir    string
	Config *config.Cluster
	// KeelsonVersion is the build that rendered it. Its manifests name that build's image and baton.
	KeelsonVersion string
}

// Open reads an asset directory, and checks that every file which render wrote is still there.
func Open(dir string) (*Assets, error) {
	index, err := readIndex(dir)
	if err != nil {
		return nil, err
	}
	if index.Format == 0 {
		return nil, neverRendered(dir)
	}
	a := &Assets{Dir: dir, KeelsonVersion: index.Keelson}
	if index.Unfinished {
		return nil, fmt.Errorf("the render into %s was cut short\n  run the same render command again", dir)
	}
	for _, name := range index.Files {
		if _, err := os.Stat(a.Path(name)); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is missing\n  copy the whole directory again, or run the same render command again", a.Path(name))
		} else if err != nil {
			return nil, err
		}
	}
	if a.Config, err = config.Load(a.Path(ConfigFile)); err != nil {
		return nil, err
	}
	return a, nil
}

// Path returns where one of the directory's files is.
func (a *Assets) Path(name string) string { return filepath.Join(a.Dir, name) }

// Read returns the content of one of the directory's files.
func (a *Assets) Read(name string) ([]byte, error) { return os.ReadFile(a.Path(name)) }

// Authority reads one of the certificate authorities.
func (a *Assets) Authority(pair Pair) (*pki.Authority, error) {
	cert, certErr := a.Read(pair.Cert())
	key, keyErr := a.Read(pair.Key())
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	authority, err := pki.ParseAuthority(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", a.Path(pair.Cert()), a.Path(pair.Key()), err)
	}
	return authority, nil
}
