package credentials

import (
	"errors"
	"slices"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// APICertificate is the file from which the API server serves, and which it reads again when it changes.
const APICertificate = layout.PKI + "/apiserver.crt"

// APINames returns the names that a server's API certificate is to have, sorted.
func APINames(node nodestate.Node) []string {
	all := leaves(node)
	names := all[slices.IndexFunc(all, func(l leaf) bool { return l.path == APICertificate })].request.Names
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// ErrNoAuthority means that a node cannot say what the cluster's CA may sign.
var ErrNoAuthority = errors.New("this node cannot use the cluster's CA")

// Permits returns why the cluster's CA, or one above it, may not certify an API server for the names. It writes nothing.
func Permits(root layout.Root, node nodestate.Node, names []string, now time.Time) error {
	s := survey{authorities: map[authorityName]*pki.Authority{}}
	s.readCluster(root, node, now)
	authority := s.authorities[clusterCA]
	if authority == nil {
		return ErrNoAuthority
	}
	key, err := pki.NewKey()
	if err == nil {
		_, err = authority.Issue(server("kube-apiserver", names...), key, now)
	}
	return err
}

// Renamed returns a node's values with the names that the cluster now gives it. Those from --alt-names stay.
func Renamed(node nodestate.Node, shared, declared []string) nodestate.Node {
	own := slices.DeleteFunc(slices.Clone(node.AltNames), func(name string) bool {
		return slices.Contains(node.DeclaredNames, name) || slices.Contains(declared, name)
	})
	node.SharedNames, node.DeclaredNames, node.AltNames = shared, declared, slices.Concat(declared, own)
	return node
}
