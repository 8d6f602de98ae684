//go:build linux && lab

package e2e

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/pkg/pki"
)

// These addresses are only written into requests. The first is on the lab's network, and no host has it.
const (
	spareAddress      = "192.0.2.209"
	apiServiceAddress = "198.19.0.1"
)

// asksToJoin asks the controller for a node's certificates, with a new key.
func asksToJoin(t *testing.T, c *cluster.Cluster, who identity, name, address string) (admission.Answer, error) {
	t.Helper()
	key, err := pki.NewKey()
	c.Must(err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return admission.Submit(ctx, who.CertificatesV1(), admission.Request{Name: name, Address: netip.MustParseAddr(address), Hostname: worker}, key)
}

// isRefusal tells a decision from a fault, such as a controller that does not answer.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*admission.Refusal](err)
	return refused || apierrors.IsForbidden(err)
}

// asksUpstream asks one of Kubernetes' own signers for a node's certificate. It returns the condition that none has come.
func asksUpstream(t *testing.T, c *cluster.Cluster, who identity, signer, name string) (unsigned cluster.Condition) {
	t.Helper()
	request := &x509.CertificateRequest{Subject: pkix.Name{CommonName: admission.NodeUserPrefix + name, Organization: []string{"system:nodes"}}}
	usage := certificatesv1.UsageClientAuth
	if signer == certificatesv1.KubeletServingSignerName {
		usage, request.DNSNames, request.IPAddresses = certificatesv1.UsageServerAuth, []string{"kubernetes"}, []net.IP{net.IPv4(127, 0, 0, 1)}
	}
	key, err := pki.NewKey()
	c.Must(err)
	der, err := x509.CreateCertificateRequest(rand.Reader, request, key)
	c.Must(err)
	requests := who.CertificatesV1().CertificateSigningRequests()
	created, err := requests.Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "guard-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: signer, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, usage},
			Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
		},
	}, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) {
		return cluster.All()
	}
	c.Must(err)
	return func(ctx context.Context) error {
		object, err := requests.Get(ctx, created.Name, metav1.GetOptions{})
		if err == nil && len(object.Status.Certificate) > 0 {
			err = fmt.Errorf("%w: %s gave %s one for %s", errSigned, signer, who.name, name)
		}
		return err
	}
}

var errSigned = errors.New("a certificate was issued")

// upstreamSignsNone has everybody on the worker ask a signer, and then the kubelet ask for what is its due.
// Once that has come, the earlier requests have been judged.
func (all cast) upstreamSignsNone(t *testing.T, c *cluster.Cluster, name string, signers ...string) {
	t.Helper()
	var unsigned []cluster.Condition
	for _, signer := range signers {
		for _, who := range all.ofWorker {
			unsigned = append(unsigned, asksUpstream(t, c, who, signer, name))
		}
	}
	renewal := asksUpstream(t, c, all.kubelet, certificatesv1.KubeAPIServerClientKubeletSignerName, worker)
	c.Eventually("the kubelet's own renewal is signed", func(ctx context.Context) error {
		if err := renewal(ctx); !errors.Is(err, errSigned) {
			return errors.Join(errors.New("it has no certificate"), err)
		}
		return nil
	})
	c.Throughout(2*time.Second, "no other request is signed", unsigned...)
}

func (all cast) cannotTakeName(t *testing.T, c *cluster.Cluster, master string) {
	t.Helper()
	before := recordOf(t, c, master)
	for _, who := range all.ofWorker {
		for _, address := range []string{spareAddress, c.Lab.Host(master).Address()} {
			if _, err := asksToJoin(t, c, who, master, address); !isRefusal(err) {
				t.Fatalf("%s asked to be %s at %s, and was not refused: the error is %v", who.name, master, address, err)
			}
		}
	}
	all.upstreamSignsNone(t, c, master, certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeAPIServerClientSignerName)
	same(t, "the master's record", asJSON(c, recordOf(t, c, master)), asJSON(c, before))

	// The control: the same token gets a name that is free.
	_, err := asksToJoin(t, c, all.token, "n9", spareAddress)
	c.Must(err)
	c.Node("remove", "n9", "--yes")
}

func guardOfNames(t *testing.T, c *cluster.Cluster) {
	all := castOf(t, c)
	// The first master's record is start's work, and the second's the controller's.
	all.cannotTakeName(t, c, "n1")
	all.cannotTakeName(t, c, "n2")
	if _, err := asksToJoin(t, c, all.kubelet, "n9", spareAddress); !isRefusal(err) {
		t.Fatalf("a kubelet asked for a second name, and was not refused: the error is %v", err)
	}
}

func guardOfDeletedName(t *testing.T, c *cluster.Cluster) {
	all, members := castOf(t, c), c.Members()
	collect := deleteNode(c, "n3")
	all.cannotTakeName(t, c, "n3")
	forbidden(t, c, all.ofWorker, "register the master's Node", dryCreate("/api/v1/nodes", `{"metadata": {"name": "n3"}}`))

	collect()
	c.On("n3").Remedy(c.Diagnose(cluster.Cause{Node: "n3", Message: "Node was deleted"}))
	c.WaitMasters(masters...)
	same(t, "the members", c.Members().String(), members.String())
}

func certificateIn(c *cluster.Cluster, file string) *x509.Certificate {
	certs, err := pki.ParseCerts([]byte(c.Run("cat", file)))
	c.Must(err)
	return certs[0]
}

func trusting(c *cluster.Cluster, file string) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AddCert(certificateIn(c, file))
	return roots
}

func guardOfCertificates(t *testing.T, c *cluster.Cluster) {
	all, roots := castOf(t, c), trusting(c, layout.PKI+"/ca.crt")
	// With no name to check, this is true of a certificate that would pass under any.
	passes := func(cert *x509.Certificate) bool {
		_, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})
		return err == nil
	}
	if !passes(certificateIn(c, layout.PKI+"/apiserver.crt")) {
		t.Fatal("the control failed: the API server's own certificate does not pass")
	}
	obtained := []*x509.Certificate{certificateIn(c.On(worker), layout.KubeletServingCert), certificateIn(c.On(worker), credentials.KubeletClient)}
	for _, wish := range [][2]string{{"n9", spareAddress}, {"kubernetes", apiServiceAddress}, {"kubernetes.default.svc", spareAddress}, {"127.0.0.1", spareAddress}} {
		answer, err := asksToJoin(t, c, all.token, wish[0], wish[1])
		if isRefusal(err) && wish[0] != "n9" {
			continue
		}
		c.Must(err)
		obtained = append(obtained, answer.Client, answer.Serving)
		c.Node("remove", wish[0], "--yes")
	}
	for _, cert := range obtained {
		if passes(cert) {
			c.Miss("a worker has a certificate that passes for an API server's: %s, for %v %v", cert.Subject, cert.DNSNames, cert.IPAddresses)
		}
	}
	if _, err := asksToJoin(t, c, all.token, "n9", c.Host.Address()); !isRefusal(err) {
		t.Fatalf("a token asked for a master's address, and was not refused: the error is %v", err)
	}
	all.upstreamSignsNone(t, c, worker, certificatesv1.KubeletServingSignerName)
}

// fetch returns the body of a successful answer.
func fetch(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}

func keyPair(c *cluster.Cluster, certFile, keyFile string) *tls.Certificate {
	pair, err := tls.X509KeyPair([]byte(c.Run("cat", certFile)), []byte(c.Run("cat", keyFile)))
	c.Must(err)
	return &pair
}

func guardOfEtcd(t *testing.T, c *cluster.Cluster) {
	const dir = layout.PKI + "/etcd/"
	all, roots, n2, n4 := castOf(t, c), trusting(c, dir+"ca.crt"), c.On("n2"), c.On(worker)
	ask := func(from *cluster.Cluster, pair *tls.Certificate, url string) error {
		_, err := fetch(t.Context(), &http.Client{Transport: &http.Transport{
			DialContext: from.Host.DialContext, DisableKeepAlives: true,
			// Left to itself, Go would not show a certificate from an authority that the server has not asked for.
			TLSClientConfig: &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }},
		}}, url)
		return err
	}
	healthcheck := keyPair(n2, dir+"healthcheck-client.crt", dir+"healthcheck-client.key")
	// Tokens mean nothing to etcd, so for it they are no certificate.
	ofWorker := map[string]*tls.Certificate{
		"no certificate":                    {},
		"the kubelet's client certificate":  keyPair(n4, credentials.KubeletClient, credentials.KubeletClient),
		"the kubelet's serving certificate": keyPair(n4, layout.KubeletServingCert, layout.KubeletServingKey),
	}
	at := func(host string, port int) string { return fmt.Sprintf("https://%s:%d/version", host, port) }
	clientPort, peerPort := at(c.Host.Address(), layout.EtcdClientPort), at(c.Host.Address(), layout.EtcdPeerPort)
	proxy := at("127.0.0.1", layout.ProxyEtcdPort)
	c.Must(errors.Join(ask(n4, healthcheck, clientPort), ask(n2, keyPair(n2, dir+"peer.crt", dir+"peer.key"), peerPort), ask(n2, healthcheck, proxy)))
	for name, pair := range ofWorker {
		for _, url := range []string{clientPort, peerPort, proxy} {
			if ask(n4, pair, url) == nil {
				c.Miss("%s answers a worker with %s", url, name)
			}
		}
	}

	metrics := func(host string) string { return fmt.Sprintf("http://%s:%d/metrics", host, layout.EtcdMetricsPort) }
	c.Must(ask(c, nil, metrics("127.0.0.1")))
	if ask(n4, nil, metrics(c.Host.Address())) == nil {
		c.Miss("etcd's plain port answers a worker")
	}

	pod := podOn(c, "n1", "etcd")
	for _, way := range []string{"exec", "portforward"} {
		a := get(inSystem + "pods/" + pod + "/" + way)
		// With no stream to upgrade to, the administrator's request fails too, but further on.
		if err := all.admin.tries(t.Context(), a); apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			c.Miss("the control failed: the administrator's %s: %v", way, err)
		}
		forbidden(t, c, all.ofWorker, "reach etcd's pod by "+way, a)
	}
}
