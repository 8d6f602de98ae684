package survey

import (
	"context"
	"errors"
	"strings"
	"time"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

const explainTimeout = 2 * time.Second

// explain finds out whether a worker gave no report for lack of a valid certificate. A server renews its own.
func (s *Surveyor) explain(ctx context.Context, c status.Cluster, node string, silence error) error {
	if roster.Find(c.Servers, node) != nil || errors.Is(silence, context.DeadlineExceeded) {
		return silence
	}
	if lockout := s.Lockout(ctx, node); lockout != nil {
		return lockout
	}
	return silence
}

// Lockout asks a node's kubelet, which takes no pod, and returns nil unless the answer shows that the node is locked out.
func (s *Surveyor) Lockout(ctx context.Context, node string) *status.Lockout {
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	body, err := s.client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("healthz").MaxRetries(0).DoRaw(ctx)
	if err == nil {
		return nil
	}
	// Only the body has the API server's words. The error may be about the certificate of the API server itself.
	if _, after, expired := strings.Cut(string(body), "x509: certificate has expired or is not yet valid: "); expired && strings.Contains(after, " is after ") {
		times, _, _ := strings.Cut(after, `"`)
		return &status.Lockout{Expired: true, Evidence: strings.TrimSpace(times)}
	}
	if strings.HasPrefix(string(body), "Authorization error (") {
		return &status.Lockout{Evidence: strings.TrimSpace(string(body))}
	}
	return nil
}
