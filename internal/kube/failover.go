package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/wake"
)

const (
	retryPace    = 250 * time.Millisecond
	dialLimit    = 3 * time.Second
	attemptLimit = 20 * time.Second
	// firstContact outlasts a hand-over, and is all that a server which has never answered gets.
	firstContact = 15 * time.Second
	// doubt is how long a refusal is put down to an API server that is starting or stopping.
	doubt = 5 * time.Second
)

const tryElsewhere = "\n  run this on a master that is up, or name that master's kubeconfig with --kubeconfig" +
	"\n  a master that does not serve says why with: bootstrap status --local"

// Server is one way to the API.
type Server struct {
	kubernetes.Interface
	Config *rest.Config
}

// Failover repeats requests across pauses of the API, and moves on from a server that has stopped.
// It is not safe for concurrent use.
type Failover struct {
	// Waiting, unless nil, is told each error after which a request is repeated.
	Waiting func(error)

	// The kubeconfig's own server is the first.
	servers  []Server
	current  int
	answered bool
}

// NewFailover takes the credentials into memory, since a master that leaves deletes its own. It makes no request.
func NewFailover(config *rest.Config) (*Failover, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	config.Dial = (&net.Dialer{Timeout: dialLimit, KeepAlive: 30 * time.Second}).DialContext
	client, err := kubernetes.NewForConfig(config)
	return &Failover{servers: []Server{{client, config}}}, err
}

// Current returns the server that the next request goes to.
func (f *Failover) Current() Server { return f.servers[f.current] }

// Own returns the URL of the kubeconfig's own server.
func (f *Failover) Own() string { return f.servers[0].Config.Host }

// Learn sets the servers to fall back on, each as host:port. They must show a certificate of the kubeconfig's CA.
func (f *Failover) Learn(addresses []string) {
	servers, current := []Server{f.servers[0]}, f.Current().Config.Host
	for _, address := range addresses {
		config := rest.CopyConfig(f.servers[0].Config)
		config.Host, config.ServerName = "https://"+address, ""
		if known := indexOf(f.servers, config.Host); known > 0 {
			servers = append(servers, f.servers[known])
		} else if client, err := kubernetes.NewForConfig(config); known < 0 && err == nil {
			servers = append(servers, Server{client, config})
		}
	}
	f.servers, f.current = servers, indexOf(servers, current)
	if f.current < 0 {
		f.current = 0
	}
}

func indexOf(servers []Server, host string) int {
	return slices.IndexFunc(servers, func(s Server) bool { return s.Config.Host == host })
}

// Do repeats a request, which must be safe to repeat, until it has an answer that waiting will not change.
func (f *Failover) Do(ctx context.Context, request func(context.Context, Server) error) error {
	var doubted time.Time
	for began, tries := time.Now(), 1; ; tries++ {
		attempt, cancel := context.WithTimeout(ctx, attemptLimit)
		err := request(attempt, f.Current())
		cancel()
		switch {
		case err == nil:
			f.answered = true
			return nil
		case f.isOutage(err):
			if !f.answered && tries >= len(f.servers) && time.Since(began) >= firstContact {
				return fmt.Errorf("cannot reach the API: %w%s", err, tryElsewhere)
			}
		case !isDoubtful(err):
			return err
		case doubted.IsZero():
			doubted = time.Now()
		case time.Since(doubted) >= doubt:
			return err
		}
		if f.Waiting != nil && ctx.Err() == nil {
			f.Waiting(err)
		}
		if !wake.Pause(ctx, retryPace) {
			if !f.answered {
				err = fmt.Errorf("%w%s", err, tryElsewhere)
			}
			return fmt.Errorf("gave up waiting for the API: %w", err)
		}
		f.current = (f.current + 1) % len(f.servers)
	}
}

// Final marks an error of a request's own making, which Do returns at once.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func (f *Failover) isOutage(err error) bool {
	var answer apierrors.APIStatus
	var untrusted *tls.CertificateVerificationError
	switch {
	case errors.As(err, &finalError{}):
		return false
	case errors.As(err, &untrusted):
		// After the first answer, or at a fallback, this is only something else at one of the addresses.
		return f.answered || f.current > 0
	}
	return !errors.As(err, &answer) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

func isDoubtful(err error) bool {
	return !errors.As(err, &finalError{}) &&
		(apierrors.IsInternalError(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsConflict(err))
}
