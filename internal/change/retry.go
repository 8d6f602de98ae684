package change

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/wake"
)

const (
	pace           = 500 * time.Millisecond
	requestTimeout = 20 * time.Second
	// outage outlasts any hand-over, a failed trial included.
	outage = 90 * time.Second
	// doubt is how long an answer is put down to an API server that has only just started, or to a new CRD.
	doubt = 10 * time.Second
)

// persist repeats a request across the hand-overs that a change causes.
func (c *Client) persist(ctx context.Context, request func(context.Context) error) error {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := request(attempt)
		cancel()
		if err == nil || time.Since(began) >= patience(err) {
			return err
		}
		c.progress.Detail("waiting for the API")
		if !wake.Pause(ctx, pace) {
			return fmt.Errorf("gave up waiting for the API: %w", err)
		}
	}
}

// configMap reads one of kube-system, with persist.
func (c *Client) configMap(ctx context.Context, name string) (found *corev1.ConfigMap, err error) {
	err = c.persist(ctx, func(ctx context.Context) (err error) {
		found, err = c.client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	return found, err
}

// remove makes a request to delete an object, with persist. It is no error if the object is gone already.
func (c *Client) remove(ctx context.Context, object fmt.Stringer, request func(context.Context) error) error {
	if err := c.persist(ctx, request); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", object, err)
	}
	return nil
}

// patience returns for how long an error may be one that passes by itself.
func patience(err error) time.Duration {
	var answer apierrors.APIStatus
	var untrusted *tls.CertificateVerificationError
	switch {
	case errors.As(err, &untrusted):
		return 0
	case meta.IsNoMatchError(err), apierrors.IsInternalError(err), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return doubt
	case !errors.As(err, &answer), apierrors.IsServiceUnavailable(err), apierrors.IsTooManyRequests(err),
		apierrors.IsTimeout(err), apierrors.IsServerTimeout(err):
		return outage
	case apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, "FieldManagerConflict"):
		return doubt
	}
	return 0
}
