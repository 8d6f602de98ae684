// Package entrance keeps a worker's way to the API when that leads through api.endpoint.
//
// The checkpointer resolves the endpoint and the proxy forwards to the addresses that it found, so a worker boots with no DNS.
package entrance

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
)

const answerLimit = 2 * time.Second

// State is how a worker reaches the API. The zero value stands for the servers' own addresses.
type State struct {
	// Endpoint is the one in use as host:port, and Addresses are what it was found to stand for, each as ip:port.
	Endpoint  string   `json:"endpoint,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Problem says why this is not the way that the cluster asks for.
	Problem string `json:"problem,omitempty"`
}

// File returns the file that the proxy follows. A node that was never sent to an endpoint has none.
func File(root layout.Root) nodestate.File[State] {
	return nodestate.File[State](root.Path(layout.State, "entrance.json"))
}

// InUse returns a node's state. A server's boot path never leads through the endpoint, whatever the file says.
func InUse(root layout.Root, node nodestate.Node) State {
	if node.IsServer() {
		return State{}
	}
	state, _ := File(root).Read() // the servers' own addresses are the best guess, until the checkpointer writes it again
	return state
}

// Trust returns what the node's proxy believes an API server by.
func Trust(root layout.Root) (*tls.Config, error) { return probe.API(root, component.Proxy).Config() }

// AnyAnswers returns nil if a ready API server of this cluster is behind one of the addresses.
func AnyAnswers(ctx context.Context, trust *tls.Config, addresses []string) error {
	if len(addresses) == 0 {
		return errors.New("it has no address")
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	errs := make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			if errs[i] = answers(ctx, trust, address); errs[i] == nil {
				cancel()
			}
		})
	}
	asking.Wait()
	for _, err := range errs {
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s %w", addresses[0], errs[0])
}

// answers uses a new connection, for which a load balancer chooses afresh.
// Its errors are stored, so they leave out what differs from one attempt to the next.
func answers(ctx context.Context, trust *tls.Config, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+layout.APIReady, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialTLSContext: func(_ context.Context, network, address string) (net.Conn, error) {
		return (&tls.Dialer{Config: trust}).DialContext(ctx, network, address)
	}}
	response, err := transport.RoundTrip(request)
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("does not answer")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("shows no API server's certificate from this cluster's CA; a load balancer must pass TLS through")
	case isNetwork:
		return fmt.Errorf("cannot be reached: %w", network.Err)
	case err != nil:
		return fmt.Errorf("leads to no API server: %w", err)
	}
	_ = response.Body.Close()
	// A worker has no certificate to probe with, so where anonymous requests are off, an answer is all that it gets.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusUnauthorized {
		return errors.New("leads to an API server that is not ready")
	}
	return nil
}
