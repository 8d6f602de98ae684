package credentials

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// survey is what a node has to make its credentials from.
type survey struct {
	// authorities lacks those that cannot be used.
	authorities map[authorityName]*pki.Authority
	leaves      []leaf
	// derived holds the files that follow from the authorities with no signing.
	derived []file
	// lost holds what cannot be made again on this node.
	lost []Problem
}

func takeSurvey(root layout.Root, node nodestate.Node, now time.Time) survey {
	if !node.IsServer() {
		return surveyWorker(root, node)
	}
	s := survey{authorities: map[authorityName]*pki.Authority{}, leaves: leaves(node)}
	s.readCluster(root, node, now)
	s.readAuthority(root, frontProxyCA, frontProxyCA.cert(), now)
	s.readAuthority(root, kubeletCA, kubeletCA.cert(), now)
	if hasExternalEtcd(root, node) {
		s.readExternalEtcd(root, now)
	} else if authority := s.readAuthority(root, etcdCA, etcdCA.cert(), now); authority != nil {
		for _, name := range etcdClients {
			s.derived = append(s.derived, file{credential(name, layout.EtcdCAFile), pki.EncodeCerts(authority.Cert), public})
		}
	}

	signer, err := parseFile(root.Path(serviceAccountKey), pki.ParseKey)
	s.lose(serviceAccountKey, err)
	if err == nil {
		data, err := publicKeys(root.Path(serviceAccountPublic), signer)
		s.derive(serviceAccountPublic, data, public, err)
	}
	if data, fromSpare, err := readEncryption(root); err != nil || fromSpare {
		s.derive(EncryptionFile, data, secret, err)
	}

	s.deriveKubeletKubeconfig()
	for _, name := range clients {
		data, err := referringKubeconfig(credential(name, layout.CAFile), credential(name, layout.ClientFile))
		s.derive(credential(name, layout.KubeconfigFile), data, secret, err)
	}
	return s
}

// whole returns why the node's keys must not be passed on, or nil.
func (s *survey) whole(node nodestate.Node) error {
	if len(s.lost) > 0 {
		return fmt.Errorf("the keys on %s are not whole: %s", node.Name, s.lost[0])
	}
	return nil
}

// hasExternalEtcd reports whether a server reaches etcd with the user's certificate.
func hasExternalEtcd(root layout.Root, node nodestate.Node) bool {
	return node.Etcd == nil && !exists(root.Path(etcdCA.key()))
}

func (s *survey) deriveKubeletKubeconfig() {
	data, err := referringKubeconfig(clusterCA.cert(), KubeletClient)
	s.derive(layout.KubeletKubeconfig, data, secret, err)
}

// readCluster takes the cluster's authority from either of the two files that hold its certificate.
func (s *survey) readCluster(root layout.Root, node nodestate.Node, now time.Time) {
	source := chainFile
	_, chainErr := readAuthority(root.Path(chainFile), root.Path(clusterCA.key()))
	if chainErr != nil {
		source = clusterCA.cert()
	}
	authority := s.readAuthority(root, clusterCA, source, now)
	if authority == nil {
		return
	}
	if node.Cluster != "" && node.Cluster != pki.Fingerprint(authority.Cert) {
		delete(s.authorities, clusterCA)
		s.lose(source, errors.New("it is another cluster's authority"))
		return
	}
	if chainErr == nil || isRoot(authority.Cert) {
		s.derive(chainFile, pki.EncodeCerts(authority.Certs()...), public, nil)
	} else {
		s.lose(chainFile, chainErr)
	}
	cert := pki.EncodeCerts(authority.Cert)
	s.derive(clusterCA.cert(), cert, public, nil)
	for _, name := range clients {
		s.derive(credential(name, layout.CAFile), cert, public, nil)
	}
}

func (s *survey) readAuthority(root layout.Root, name authorityName, certPath string, now time.Time) *pki.Authority {
	authority, err := readAuthority(root.Path(certPath), root.Path(name.key()))
	if err == nil {
		err = authority.ValidAt(now)
	}
	if err != nil {
		s.lose(name.cert(), err)
		return nil
	}
	s.authorities[name] = authority
	return authority
}

// readExternalEtcd hands the user's one client pair to every component that probes etcd.
func (s *survey) readExternalEtcd(root layout.Root, now time.Time) {
	s.leaves = slices.DeleteFunc(s.leaves, func(l leaf) bool { return l.authority == etcdCA })
	ca, cert, key, err := readExternal(root.Path(etcdCA.cert()), root.Path(etcdClientCert), root.Path(etcdClientKey))
	if err == nil {
		_, err = leaf{path: etcdClientCert, form: twoFiles}.read(root, nil, now)
	}
	if err != nil {
		s.lose(etcdClientCert, fmt.Errorf("the external etcd's client certificate: %w", err))
		return
	}
	for _, name := range etcdClients {
		s.derive(credential(name, layout.EtcdCAFile), ca, public, nil)
		s.derive(credential(name, layout.EtcdClientFile), slices.Concat(cert, key), secret, nil)
	}
}

func (s *survey) derive(path string, data []byte, mode fs.FileMode, err error) {
	if s.lose(path, err); err == nil {
		s.derived = append(s.derived, file{path, data, mode})
	}
}

func (s *survey) lose(path string, err error) {
	if err != nil {
		s.lost = append(s.lost, Problem{Path: path, Message: err.Error()})
	}
}
