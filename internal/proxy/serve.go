package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"keelson.dev/keelson/internal/wake"
)

// Serve forwards the listener's connections until ctx ends, and then closes them all.
//
// Through an outage that outlasts the hold it keeps the port closed, so that clients are refused. client-go takes
// an accepted and dropped connection for a hiccup and retries ten times, and the kubelet makes such a request
// in the loop that mounts volumes. That would delay by minutes the very static pod that ends the outage.
func (p *Pool) Serve(ctx context.Context, listener net.Listener) {
	p.serve(ctx, listener.Addr().String(), listener)
}

// serve begins with its port closed if listener is nil.
func (p *Pool) serve(ctx context.Context, address string, listener net.Listener) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { p.probeAll(ctx) })
	if listener == nil {
		listener = p.reopen(ctx, address)
	}
	for listener != nil {
		open := listener
		helpers.Go(func() { p.accept(ctx, open, &helpers) })
		for p.probed.Wait(ctx, time.Hour) && !p.hopeless() {
		}
		_ = open.Close()
		listener = p.reopen(ctx, address)
	}
}

// reopen listens again once there is a server, and returns nil if ctx ends first.
func (p *Pool) reopen(ctx context.Context, address string) net.Listener {
	for told := false; p.probed.Wait(ctx, time.Hour); {
		if p.hopeless() {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err == nil {
			return listener
		}
		if !told {
			slog.Error("cannot listen", "pool", p.name, "error", err)
		}
		told = true
	}
	return nil
}

func (p *Pool) accept(ctx context.Context, listener net.Listener, helpers *sync.WaitGroup) {
	for {
		client, err := listener.Accept()
		if err == nil {
			helpers.Go(func() { p.forward(ctx, client) })
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Running out of file descriptors passes, and the open connections are worth keeping.
		slog.Error("cannot accept", "pool", p.name, "error", err)
		wake.Pause(ctx, 100*time.Millisecond)
	}
}
