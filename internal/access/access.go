// Package access issues credentials to people.
package access

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/pki"
)

// Who a kubeconfig is for, when no user is named.
const (
	AdminUser  = "keelson-admin"
	AdminGroup = "keelson:admins"
)

const (
	// shortestTTL is the least that the API accepts.
	shortestTTL = 10 * time.Minute
	signingPace = 100 * time.Millisecond
)

// Request says whom a kubeconfig is for.
type Request struct {
	User   string
	Groups []string
	TTL    time.Duration
	// Server, unless empty, is the URL of the current context.
	Server string
}

// Check finds what is wrong with a request before any cluster is asked.
func (r Request) Check() error {
	for _, name := range append([]string{r.User}, r.Groups...) {
		if strings.TrimSpace(name) == "" || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("%q cannot be the name of a user or a group", name)
		}
	}
	server, err := url.Parse(r.Server)
	switch {
	case strings.HasPrefix(r.User, "system:") || strings.HasPrefix(r.User, "keelson:"):
		return fmt.Errorf("--user %s: names that begin with system: or keelson: belong to the cluster's own programs", r.User)
	case slices.Contains(r.Groups, "system:masters"):
		return errors.New("--group system:masters: the API signs no certificate for that group; an administrator is in " + AdminGroup)
	case r.TTL < shortestTTL:
		return fmt.Errorf("--ttl %s is shorter than the 10m that the API allows", r.TTL)
	case r.Server != "" && (err != nil || server.Scheme != "https" || server.Hostname() == ""):
		return fmt.Errorf("--server %q is not an https URL", r.Server)
	}
	return nil
}

// IsAdmin asks whether the request's user would be allowed everything.
func IsAdmin(ctx context.Context, api *kube.Failover, r Request) (allowed bool, err error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: r.User, Groups: append([]string{"system:authenticated"}, r.Groups...),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"},
	}}
	err = api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		answer, err := server.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		allowed = err == nil && answer.Status.Allowed
		return err
	})
	return allowed, err
}

// Credentials are a certificate and its key, which exists nowhere else.
type Credentials struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// Issue makes a key, and has the controller manager sign a certificate for it.
func Issue(ctx context.Context, api *kube.Failover, r Request) (Credentials, error) {
	key, err := pki.NewKey()
	if err != nil {
		return Credentials{}, err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: r.User, Organization: r.Groups}}, key)
	if err != nil {
		return Credentials{}, err
	}
	object := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "keelson-user-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: certificatesv1.KubeAPIServerClientSignerName, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			Usages:            []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
			ExpirationSeconds: new(int32(min(r.TTL/time.Second, math.MaxInt32))),
		},
	}
	var name string
	if err := api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		created, err := server.CertificatesV1().CertificateSigningRequests().Create(ctx, object, metav1.CreateOptions{})
		if err == nil {
			name = created.Name
		}
		return err
	}); err != nil {
		return Credentials{}, fmt.Errorf("ask for a certificate: %w", err)
	}
	signed, err := awaitSigning(ctx, api, name)
	if err != nil {
		return Credentials{}, err
	}
	certs, err := pki.ParseCerts(signed)
	if err != nil || !pki.Matches(certs[0], key) {
		return Credentials{}, errors.Join(fmt.Errorf("CertificateSigningRequest %s holds no certificate for the new key", name), err)
	}
	return Credentials{Cert: certs[0], Key: key}, nil
}

func awaitSigning(ctx context.Context, api *kube.Failover, name string) (signed []byte, _ error) {
	for {
		err := api.Do(ctx, func(ctx context.Context, server kube.Server) error {
			requests := server.CertificatesV1().CertificateSigningRequests()
			object, err := requests.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			for _, condition := range object.Status.Conditions {
				if condition.Type != certificatesv1.CertificateApproved {
					return kube.Final(fmt.Errorf("it is %s: %s", condition.Type, condition.Message))
				}
			}
			if signed = object.Status.Certificate; len(object.Status.Conditions) == 0 {
				object.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
					Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "BootstrapKubeconfig", Message: "approved by the one who asked",
				}}
				_, err = requests.UpdateApproval(ctx, name, object, metav1.UpdateOptions{})
			}
			return err
		})
		switch {
		case len(signed) > 0:
			return signed, nil
		case err != nil && ctx.Err() == nil && !apierrors.IsConflict(err):
			return nil, fmt.Errorf("CertificateSigningRequest %s: %w", name, err)
		case !wake.Pause(ctx, signingPace):
			return nil, fmt.Errorf("gave up waiting for kube-controller-manager to sign CertificateSigningRequest %s\n  run: bootstrap status", name)
		}
	}
}
