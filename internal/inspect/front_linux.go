package inspect

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/entrance"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

const handshakeLimit = time.Second

// front has short limits of its own, since a dead etcd member may have used up the report's time.
func (n Node) front(ctx context.Context, values nodestate.Node) *Front {
	ctx = context.WithoutCancel(ctx)
	state := entrance.InUse(n.Root, values)
	front := &Front{Shared: admission.NameSet(values.SharedNames), Declared: values.DeclaredNames, Endpoint: state.Endpoint, Refused: state.Problem}
	if values.Runs(component.APIServer) {
		if cert, err := n.servedCertificate(ctx, values); err != nil {
			front.Unknown = err.Error()
		} else if have, want := pki.Names(cert), credentials.APINames(values); !slices.Equal(have, want) {
			front.Stale = fmt.Sprintf("is for %v, not %v", have, want)
		}
	}
	if state.Endpoint != "" {
		trust, err := entrance.Trust(n.Root)
		if err == nil {
			err = entrance.AnyAnswers(ctx, trust, state.Addresses)
		}
		if err != nil {
			front.Down = err.Error()
		}
	}
	return front
}

// servedCertificate asks the API server itself. If none runs, it returns the certificate that the next one will read.
func (n Node) servedCertificate(ctx context.Context, values nodestate.Node) (*x509.Certificate, error) {
	if served, err := shown(ctx, netip.AddrPortFrom(values.Address, layout.APIPort).String(), nil); err == nil {
		return served, nil
	} else if !errors.Is(err, syscall.ECONNREFUSED) {
		return nil, err
	}
	data, err := os.ReadFile(n.Root.Path(credentials.APICertificate))
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCerts(data)
	if err != nil {
		return nil, err
	}
	return certs[0], nil
}
