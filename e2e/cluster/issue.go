//go:build linux

package cluster

import (
	"time"

	"keelson.dev/keelson/pkg/pki"
)

// NewAuthority makes a root for something outside the cluster.
func (c *Cluster) NewAuthority(name string) *pki.Authority {
	c.t.Helper()
	authority, err := pki.NewAuthority(name, time.Now())
	c.Must(err)
	return authority
}

// Issue returns a new key and the authority's certificate for it, as PEM.
func (c *Cluster) Issue(authority *pki.Authority, request pki.Request) (certPEM, keyPEM string) {
	c.t.Helper()
	key, err := pki.NewKey()
	c.Must(err)
	cert, err := authority.Issue(request, key, time.Now())
	c.Must(err)
	encoded, err := pki.EncodeKey(key)
	c.Must(err)
	return string(pki.EncodeCerts(cert)), string(encoded)
}
