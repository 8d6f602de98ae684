package credentials

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// NodeKey returns the key by which the cluster knows this machine, and makes one if there is none.
func NodeKey(root layout.Root) (crypto.Signer, error) {
	key, err := parseFile(root.Path(layout.NodeKey), pki.ParseKey)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = pki.NewKey(); err != nil {
		return nil, err
	}
	data, err := pki.EncodeKey(key)
	if err != nil {
		return nil, err
	}
	return key, durable.WriteFile(root.Path(layout.NodeKey), data, secret)
}

// InstallTrust gives a node that joins the cluster's certificate.
func InstallTrust(root layout.Root, ca *x509.Certificate) error {
	return durable.WriteFile(root.Path(clusterCA.cert()), pki.EncodeCerts(ca), public)
}

// Sign issues the two certificates that admit a node.
func Sign(root layout.Root, request admission.Request, now time.Time) (admission.Answer, error) {
	key, err := x509.ParsePKIXPublicKey(request.Key)
	if err != nil {
		return admission.Answer{}, err
	}
	issue := func(l leaf) (*x509.Certificate, error) {
		authority, err := readAuthority(root.Path(l.authority.cert()), root.Path(l.authority.key()))
		if err != nil {
			return nil, err
		}
		return authority.IssueFor(l.request, key, now)
	}
	node := nodestate.Node{Name: request.Name, Address: request.Address, CloudAddress: request.CloudAddress}
	client, clientErr := issue(kubeletClient(node))
	serving, servingErr := issue(kubeletServing(node))
	return admission.Answer{Client: client, Serving: serving}, errors.Join(clientErr, servingErr)
}

// InstallAnswer gives the kubelet its certificates. A client certificate that is not due stays, since the kubelet rotates that itself.
func InstallAnswer(root layout.Root, node nodestate.Node, answer admission.Answer) error {
	return installAnswer(writer{root: root}, node, answer)
}

// RenewFromAnswer is InstallAnswer, and replaces a sound client certificate too.
func RenewFromAnswer(root layout.Root, node nodestate.Node, answer admission.Answer) error {
	return installAnswer(writer{root: root, forced: true}, node, answer)
}

func installAnswer(w writer, node nodestate.Node, answer admission.Answer) error {
	root, now := w.root, time.Now()
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	defer unlock()
	key, err := NodeKey(root)
	if err != nil {
		return err
	}
	if !pki.Matches(answer.Client, key) || !pki.Matches(answer.Serving, key) {
		return fmt.Errorf("the certificates that the cluster gave are not for %s", layout.NodeKey)
	}
	current, err := kubeletClient(node).read(root, nil, now)
	if err != nil || w.forced || current.cert.Subject.CommonName != answer.Client.Subject.CommonName ||
		now.After(kubeletClient(node).renewAt(current.cert)) && answer.Client.NotAfter.After(current.cert.NotAfter) {
		if err := w.store(kubeletClient(node), pair{cert: answer.Client, key: key}, nil, now); err != nil {
			return err
		}
	}
	return w.store(kubeletServing(node), pair{cert: answer.Serving, key: key}, nil, now)
}

// ServingIsDue reports whether a worker should ask the controller for a new serving certificate.
func ServingIsDue(root layout.Root, node nodestate.Node, now time.Time) bool {
	current, err := kubeletServing(node).read(root, nil, now)
	return err != nil || now.After(kubeletServing(node).renewAt(current.cert)) || current.cert.VerifyHostname(node.Address.String()) != nil ||
		node.CloudAddress.IsValid() && current.cert.VerifyHostname(node.CloudAddress.String()) != nil
}

// ClientIsDue reports whether a worker's kubelet has failed to rotate a client certificate that is still valid.
func ClientIsDue(root layout.Root, node nodestate.Node, now time.Time) bool {
	current, err := kubeletClient(node).read(root, nil, now)
	return err == nil && now.After(kubeletClient(node).renewAt(current.cert))
}

// ClientFault returns why the kubelet cannot use its client certificate, or nil.
func ClientFault(root layout.Root, node nodestate.Node, now time.Time) error {
	_, err := kubeletClient(node).read(root, nil, now)
	return err
}

// surveyWorker finds what a node with no authority has: the cluster's certificate, in any of its copies.
func surveyWorker(root layout.Root, node nodestate.Node) survey {
	s := survey{leaves: []leaf{kubeletClient(node)}}
	copies := []string{clusterCA.cert()}
	for _, name := range nodestate.WorkerComponents() {
		copies = append(copies, credential(name, layout.CAFile))
	}
	for _, source := range copies {
		certs, err := parseFile(root.Path(source), pki.ParseCerts)
		if err != nil || pki.Fingerprint(certs[0]) != node.Cluster {
			continue
		}
		for _, path := range copies {
			s.derive(path, pki.EncodeCerts(certs[0]), public, nil)
		}
		s.deriveKubeletKubeconfig()
		return s
	}
	s.lose(clusterCA.cert(), errors.New("it is missing, damaged or another cluster's"))
	return s
}
