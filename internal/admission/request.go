package admission

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"

	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/pki"
)

// Signer names the CertificateSigningRequests that the controller answers, and their format's version.
const Signer = "keelson.dev/node-v1"

// NodeUserPrefix begins the user name of a node's kubelet.
const NodeUserPrefix = "system:node:"

const answerPace = 100 * time.Millisecond

// Request is what a node asks for. All of it is signed with the node's key.
type Request struct {
	Name     string
	Address  netip.Addr
	Hostname string
	// Key is the node's public key, as PKIX. ParseRequest fills it in.
	Key []byte
	// CloudAddress is no part of what the node sends. The controller takes it from the Node.
	CloudAddress netip.Addr
}

// Answer holds two certificates for the node's key. The request's status has them in this order.
type Answer struct {
	// Client is the kubelet's first certificate for the API, and Serving the one that it shows the API server.
	Client, Serving *x509.Certificate
}

// Refusal is the controller's reason for not admitting a node. Asking again will not help.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// Encode returns the request as an object.
func (r Request) Encode(key crypto.Signer) (*certificatesv1.CertificateSigningRequest, error) {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject:     pkix.Name{CommonName: NodeUserPrefix + r.Name, OrganizationalUnit: []string{r.Hostname}},
		IPAddresses: []net.IP{r.Address.AsSlice()},
	}, key)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "keelson-node-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: Signer, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth, certificatesv1.UsageServerAuth},
		},
	}, err
}

// ParseRequest reads a request, and checks that its maker has the key.
func ParseRequest(object *certificatesv1.CertificateSigningRequest) (Request, error) {
	block, _ := pem.Decode(object.Spec.Request)
	if block == nil {
		return Request{}, errors.New("the request is not PEM")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = parsed.CheckSignature()
	}
	if err != nil {
		return Request{}, fmt.Errorf("the request cannot be read: %w", err)
	}
	name, isNode := strings.CutPrefix(parsed.Subject.CommonName, NodeUserPrefix)
	key, isECDSA := parsed.PublicKey.(*ecdsa.PublicKey)
	switch {
	case !isNode || len(validation.IsDNS1123Subdomain(name)) > 0:
		return Request{}, fmt.Errorf("%.80q names no node", parsed.Subject.CommonName)
	case !isECDSA || key.Curve != elliptic.P256():
		return Request{}, errors.New("a node's key must be ECDSA P-256")
	case len(parsed.IPAddresses) != 1:
		return Request{}, errors.New("the request must name exactly one address")
	}
	address, _ := netip.AddrFromSlice(parsed.IPAddresses[0])
	if address = address.Unmap(); !address.IsGlobalUnicast() {
		return Request{}, fmt.Errorf("%s is not an address at which other machines can reach a node", address)
	}
	r := Request{Name: name, Address: address, Hostname: strings.Join(parsed.Subject.OrganizationalUnit, "")}
	if len(r.Hostname) > validation.DNS1123SubdomainMaxLength {
		return Request{}, errors.New("the host name is too long")
	}
	r.Key, err = x509.MarshalPKIXPublicKey(key)
	return r, err
}

// Submit asks the controller, and waits for its answer until ctx ends. A refusal is a *Refusal.
func Submit(ctx context.Context, client certificatesclient.CertificateSigningRequestsGetter, r Request, key crypto.Signer) (Answer, error) {
	requests := client.CertificateSigningRequests()
	object, err := r.Encode(key)
	if err == nil {
		object, err = requests.Create(ctx, object, metav1.CreateOptions{})
	}
	if err != nil {
		return Answer{}, err
	}
	for name := object.Name; wake.Pause(ctx, answerPace); {
		if object, err = requests.Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) {
			return Answer{}, err
		} else if err != nil {
			continue
		}
		for _, condition := range object.Status.Conditions {
			if condition.Type != certificatesv1.CertificateApproved {
				return Answer{}, &Refusal{Reason: condition.Message}
			}
		}
		if len(object.Status.Certificate) > 0 {
			certs, err := pki.ParseCerts(object.Status.Certificate)
			if err != nil || len(certs) < 2 {
				return Answer{}, errors.Join(errors.New("the controller's answer does not hold two certificates"), err)
			}
			return Answer{Client: certs[0], Serving: certs[1]}, nil
		}
	}
	return Answer{}, fmt.Errorf("%w, waiting for keelson-controller to answer", context.Cause(ctx))
}
