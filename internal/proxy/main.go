// Package proxy is the loopback TCP proxy through which a node reaches the API, and an API server reaches etcd.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/wake"
)

const help = `Forward this node's loopback connections to the API servers and to etcd

Usage:
  proxy [flags]`

// Main runs the proxy with a command line's arguments, until ctx ends.
func Main(ctx context.Context, args []string) error {
	flags := daemon.Flags("proxy", help)
	hold := flags.Duration("hold", 8*time.Second, "for how long into an outage new connections wait for a ready server")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q\n  see: proxy --help", flags.Arg(0))
	}
	// Copying bytes is light work, and most of its cost on several threads is that they wake one another.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	const root = layout.Root("")
	way := &route{root: root}
	api := NewPool("api", *hold, way.recheck(readyz(probe.API(root, component.Proxy), layout.APIReady)))
	etcd := NewPool("etcd", *hold, readyz(probe.Etcd(root, component.Proxy), "/readyz"))
	events := newEventsPool(*hold, etcd)
	if err := load(root, way, api, etcd, events); err != nil {
		return err
	}
	helpers.Go(func() { events.listenAndServe(ctx, fmt.Sprintf("127.0.0.1:%d", layout.ProxyEventsPort)) })
	// The health port comes last: it answers only once both proxies listen.
	for _, service := range []struct {
		port  int
		serve func(context.Context, net.Listener)
	}{{layout.ProxyAPIPort, api.Serve}, {layout.ProxyEtcdPort, etcd.Serve}, {layout.ProxyHealthPort, serveHealth}} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", service.port))
		if err != nil {
			return err
		}
		helpers.Go(func() { service.serve(ctx, listener) })
	}
	helpers.Go(func() { etcd.followLulls(ctx, probe.Etcd(root, component.Proxy)) })
	for wake.Pause(ctx, time.Second) {
		if err := load(root, way, api, etcd, events); err != nil {
			slog.Error("keeping the last list of servers", "error", err)
		}
	}
	return nil
}

func load(root layout.Root, way *route, api, etcd *Pool, events *eventsPool) error {
	node, err := nodestate.NodeFile(root).Read()
	if err != nil {
		return err
	}
	endpoints, err := nodestate.EndpointsFile(root).Read()
	if err != nil {
		return err
	}
	api.SetServers(way.servers(api, node, endpoints))
	endpoints.Etcd = preferred(node, endpoints.Near, endpoints.Etcd)
	etcd.SetServers(endpoints.ToEtcd())
	events.setServers(preferred(node, endpoints.Near, endpoints.Events), endpoints.ToEtcd(), time.Now())
	return nil
}

// preferred puts the node's own server first, then those of its zone. Among equals, the order differs from node to node.
func preferred(node nodestate.Node, near []netip.Addr, servers []string) []string {
	place := func(server string) int64 {
		if strings.HasPrefix(server, node.Host()+":") {
			return -1
		}
		place := int64(crc32.ChecksumIEEE([]byte(node.Name + " " + server)))
		if at, err := netip.ParseAddrPort(server); err != nil || !slices.Contains(near, at.Addr()) {
			place += math.MaxUint32
		}
		return place
	}
	return slices.SortedFunc(slices.Values(servers), func(a, b string) int { return cmp.Compare(place(a), place(b)) })
}

func readyz(trust probe.Trust, path string) func(context.Context, string) error {
	client := probe.NewClient(trust)
	return func(ctx context.Context, server string) error {
		err := client.Check(ctx, "https://"+server+path)
		// A worker has no certificate to probe with, so where anonymous requests are off, an answer is all that it gets.
		if status, answered := errors.AsType[*probe.StatusError](err); answered && status.Code == http.StatusUnauthorized {
			if _, missing := os.Stat(trust.Client); missing != nil {
				return nil
			}
		}
		return err
	}
}

// serveHealth says that the proxy listens. It must not depend on the servers, which depend on it.
func serveHealth(ctx context.Context, listener net.Listener) {
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	_ = server.Serve(listener)
}
