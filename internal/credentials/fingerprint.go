package credentials

import (
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

// EtcdFingerprint returns the fingerprint of the node's CA for etcd, or "" if it has none that can be read.
func EtcdFingerprint(root layout.Root) string {
	certs, err := parseFile(root.Path(etcdCA.cert()), pki.ParseCerts)
	if err != nil {
		return ""
	}
	return pki.Fingerprint(certs[0])
}
