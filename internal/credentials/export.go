package credentials

import (
	"errors"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// Export is the reverse of InstallAuthorities: it returns the cluster's keys by their names in an asset directory.
// It never passes on a damaged file.
func Export(root layout.Root, node nodestate.Node) (map[string][]byte, error) {
	if !node.IsServer() {
		return nil, fmt.Errorf("%s does not have the cluster's keys", node.Name)
	}
	found := takeSurvey(root, node, time.Now())
	if err := found.whole(node); err != nil {
		return nil, err
	}
	if EncryptionIsRewound(root) {
		return nil, fmt.Errorf("%s on %s is from before the last rotation, and cannot decrypt the Secrets\n  see how to mend it: bootstrap status", EncryptionFile, node.Name)
	}
	files := map[string][]byte{}
	var errs []error
	keep := func(name string) func([]byte, error) {
		return func(data []byte, err error) { files["tls/"+name], errs = data, append(errs, err) }
	}
	for name, authority := range found.authorities {
		keep(string(name)+".crt")(pki.EncodeCerts(authority.Certs()...), nil)
		keep(string(name) + ".key")(pki.EncodeKey(authority.Key))
	}
	if found.authorities[etcdCA] == nil {
		keep("etcd/ca.crt")(os.ReadFile(root.Path(etcdCA.cert())))
		keep("etcd/client.crt")(os.ReadFile(root.Path(etcdClientCert)))
		keep("etcd/client.key")(os.ReadFile(root.Path(etcdClientKey)))
	}
	signer, err := parseFile(root.Path(serviceAccountKey), pki.ParseKey)
	if err != nil {
		return nil, err
	}
	keep("service-account.key")(pki.EncodeKey(signer))
	keep("service-account.pub")(publicKeys(root.Path(serviceAccountPublic), signer))
	keep("encryption.yaml")(parseFile(root.Path(EncryptionFile), checkEncryption))
	return files, errors.Join(errs...)
}
