package controller

import (
	"context"
	"net"
	"net/http"
	"time"

	"keelson.dev/keelson/internal/admission"
)

// serve answers on every address, since any API server may pass a download on. Nothing that it shows is secret.
func (p *process) serve(ctx context.Context, listener net.Listener) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	// A copy with no keys is ready, or a node that is refused its role would hold up every rollout.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if p.unproven.Load() {
			http.Error(w, "the API has yet to answer", http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET "+admission.ProgramsPath+"{name}", p.programs)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute, WriteTimeout: 30 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(listener)
}
