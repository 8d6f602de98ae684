package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/metrics"
	"keelson.dev/keelson/internal/standby"
)

// probeAddress is where baton probes the checkpointer.
var probeAddress = fmt.Sprintf("127.0.0.1:%d", layout.CheckpointerPort)

// servers returns a loop for each address at which probes and scrapes are answered.
func (a *agent) servers(ctx context.Context, options Options, general *standby.Loop) ([]func(context.Context), error) {
	mux := http.NewServeMux()
	// Readiness must not depend on the API, which depends on the checkpointer.
	for _, path := range []string{"/readyz", "/livez"} {
		mux.HandleFunc(path, func(http.ResponseWriter, *http.Request) {})
	}
	mux.Handle("/metrics", metrics.Handler(a.measured(options, general)))

	chosen, err := new(net.ListenConfig).Listen(ctx, "tcp", options.ListenAddress)
	if err != nil {
		return nil, err
	}
	if a.standalone || takesProbes(chosen.Addr()) {
		return []func(context.Context){serve(chosen, mux)}, nil
	}
	probes, err := new(net.ListenConfig).Listen(ctx, "tcp", probeAddress)
	if err != nil {
		return nil, errors.Join(err, chosen.Close())
	}
	return []func(context.Context){serve(chosen, mux), serve(probes, mux)}, nil
}

func serve(listener net.Listener, handler http.Handler) func(context.Context) {
	return func(ctx context.Context) {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		_ = server.Serve(listener)
	}
}

func takesProbes(address net.Addr) bool {
	bound, err := netip.ParseAddrPort(address.String())
	return address.String() == probeAddress || err == nil && bound.Port() == layout.CheckpointerPort && bound.Addr().IsUnspecified()
}

func (a *agent) measured(options Options, general *standby.Loop) metrics.Node {
	node := metrics.Node{
		General: func() metrics.Counts { return metrics.Counts(general.Counts()) },
		APISynced: func() bool {
			_, known := a.pods.Pods()
			return known && a.pods.Silence() == 0
		},
	}
	if !a.standalone {
		node.Report = inspect.Node{Root: a.root, HostRoot: a.hostRoot, RuntimeEndpoint: options.RuntimeEndpoint}.Report
		node.Board = func(name component.Name) (baton.View, baton.Note) {
			b := board.Of(a.root, name)
			return b.View(), b.Note()
		}
	}
	return node
}
