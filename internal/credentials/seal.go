package credentials

import (
	"crypto/ecdsa"
	"crypto/hpke"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// sealedFormat is part of the encryption, so a parcel of another version does not open.
const sealedFormat = "keelson.dev/sealed-keys/v1"

// shared lists the files that every server has alike. The cluster's key is written first and wiped last,
// so that it shows whether there is anything to wipe.
var shared = []string{
	clusterCA.key(), clusterCA.cert(), chainFile, frontProxyCA.key(), frontProxyCA.cert(), kubeletCA.key(), kubeletCA.cert(),
	etcdCA.key(), etcdCA.cert(), serviceAccountKey, serviceAccountPublic, EncryptionFile, etcdClientKey, etcdClientCert,
}

type sealedFile struct {
	Path string `json:"path"`
	Data []byte `json:"data"`
}

// Seal encrypts the cluster's keys to a node's public key, which is PKIX. It never passes on a damaged file.
func Seal(root layout.Root, nodeKey []byte) ([]byte, error) {
	node, err := nodestate.NodeFile(root).Read()
	if err != nil {
		return nil, err
	}
	if !node.IsServer() {
		return nil, fmt.Errorf("%s no longer has the cluster's keys", node.Name)
	}
	found := takeSurvey(root, node, time.Now())
	if err := found.whole(node); err != nil {
		return nil, err
	}
	skipped := []string{etcdCA.key()}
	if exists(root.Path(etcdCA.key())) {
		skipped = []string{etcdClientKey, etcdClientCert}
	}
	var files []sealedFile
	for _, path := range slices.DeleteFunc(slices.Clone(shared), func(path string) bool { return slices.Contains(skipped, path) }) {
		data, err := os.ReadFile(root.Path(path))
		if path == EncryptionFile {
			data, _, err = readEncryption(root)
		}
		if err != nil {
			return nil, err
		}
		files = append(files, sealedFile{path, data})
	}
	return seal(nodeKey, sealedFormat, files)
}

func seal(nodeKey []byte, format string, files []sealedFile) ([]byte, error) {
	plain, err := json.Marshal(files)
	if err != nil {
		return nil, err
	}
	recipient, err := recipientOf(nodeKey)
	if err != nil {
		return nil, fmt.Errorf("the node's key: %w", err)
	}
	return hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(format), plain)
}

var errNotECDSA = errors.New("it is not an ECDSA key")

func recipientOf(pkix []byte) (hpke.PublicKey, error) {
	parsed, err := x509.ParsePKIXPublicKey(pkix)
	if err != nil {
		return nil, err
	}
	key, isECDSA := parsed.(*ecdsa.PublicKey)
	if !isECDSA {
		return nil, errNotECDSA
	}
	point, err := key.ECDH()
	if err != nil {
		return nil, err
	}
	return hpke.NewDHKEMPublicKey(point)
}

// Unseal installs the keys that Seal encrypted to this node, if they are those of its own cluster.
func Unseal(root layout.Root, node nodestate.Node, sealed []byte) error {
	files, err := openOwn(root, node, sealed)
	if err != nil {
		return err
	}
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	defer unlock()
	for _, path := range shared {
		mode := secret
		if ext := filepath.Ext(path); ext == ".crt" || ext == ".pub" {
			mode = public
		}
		if data := contentOf(files, path); data != nil {
			if err := durable.WriteFile(root.Path(path), data, mode); err != nil {
				return err
			}
		}
	}
	return nil
}

func openOwn(root layout.Root, node nodestate.Node, sealed []byte) ([]sealedFile, error) {
	files, err := open(root, sealedFormat, sealed)
	if err != nil {
		return nil, fmt.Errorf("cannot open the cluster's keys with %s: %w", layout.NodeKey, err)
	}
	authority, err := pki.ParseAuthority(contentOf(files, clusterCA.cert()), contentOf(files, clusterCA.key()))
	if err != nil || pki.Fingerprint(authority.Cert) != node.Cluster {
		return nil, errors.New("the sealed keys are not this cluster's")
	}
	return files, nil
}

func contentOf(files []sealedFile, path string) []byte {
	if i := slices.IndexFunc(files, func(f sealedFile) bool { return f.Path == path }); i >= 0 {
		return files[i].Data
	}
	return nil
}

func open(root layout.Root, format string, sealed []byte) (files []sealedFile, err error) {
	signer, err := parseFile(root.Path(layout.NodeKey), pki.ParseKey)
	if err != nil {
		return nil, err
	}
	key, isECDSA := signer.(*ecdsa.PrivateKey)
	if !isECDSA {
		return nil, errNotECDSA
	}
	scalar, err := key.ECDH()
	if err != nil {
		return nil, err
	}
	recipient, err := hpke.NewDHKEMPrivateKey(scalar)
	if err != nil {
		return nil, err
	}
	plain, err := hpke.Open(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(format), sealed)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(plain, &files)
	return files, err
}

// HoldsKeys reports whether the node has any of the cluster's keys.
func HoldsKeys(root layout.Root) bool { return exists(root.Path(clusterCA.key())) }

// Wipe deletes the cluster's keys and every credential that a worker has no use for. The directories stay, since pods mount them.
func Wipe(root layout.Root, node nodestate.Node) error {
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	defer unlock()
	ownEtcd := exists(root.Path(etcdCA.key()))
	paths := []string{EncryptionSpare, RotationFile, RotationFile + ".spare"}
	for _, l := range leaves(node) {
		// An external etcd may run on this host, with files of the same names.
		foreign := !ownEtcd && strings.HasPrefix(l.path, etcdDir+"/")
		if !foreign && l.path != KubeletClient && l.path != layout.KubeletServingCert {
			paths = append(paths, l.path, l.keyPath())
		}
	}
	for _, name := range clients {
		paths = append(paths, credential(name, layout.KubeconfigFile), credential(name, layout.EtcdCAFile))
	}
	for _, name := range append(component.ControlPlane(), component.Controller) {
		paths = append(paths, credential(name, layout.CAFile))
	}
	for _, path := range slices.Backward(shared) {
		if path != clusterCA.cert() && (ownEtcd || path != etcdCA.cert()) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		for _, file := range append(leftoversOf(root, path), root.Path(path)) {
			if err := durable.Remove(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// leftoversOf returns the temporary copies of a file that a power cut has left.
func leftoversOf(root layout.Root, path string) []string {
	leftovers, _ := filepath.Glob(root.Path(filepath.Dir(path), "."+filepath.Base(path)+".[0-9]*"))
	return leftovers
}
