package preflight

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
)

// reachLimit allows for one lost packet.
const reachLimit = 2 * time.Second

// Reach tries the ports of the other servers that a node needs. Nothing can try the way back before the node listens.
func Reach(ctx context.Context, node nodestate.Node, servers nodestate.Endpoints) []Finding {
	return reach(node, servers, func(address string) error { return probe.Dial(ctx, address, reachLimit) })
}

func reach(node nodestate.Node, servers nodestate.Endpoints, dial func(address string) error) []Finding {
	var peers []string
	for _, server := range servers.Etcd {
		if at, err := netip.ParseAddrPort(server); err == nil {
			peers = append(peers, netip.AddrPortFrom(at.Addr(), layout.EtcdPeerPort).String())
		}
	}
	kinds := []struct {
		check, what string
		addresses   []string
	}{{"api-servers", "API server", servers.API}, {"etcd-clients", "etcd client port", servers.Etcd}, {"etcd-peers", "etcd peer port", peers}}
	findings := make([]Finding, len(kinds))
	var dials sync.WaitGroup
	for i, kind := range kinds {
		others := slices.DeleteFunc(slices.Clone(kind.addresses), func(address string) bool { return strings.HasPrefix(address, node.Host()+":") })
		if len(others) > 0 {
			dials.Go(func() {
				findings[i] = judgeReach(kind.what, others, len(others) < len(kind.addresses), dial)
				findings[i].Check = kind.check
			})
		}
	}
	dials.Wait()
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Check == "" })
}

// judgeReach only warns while one server answers or the node has its own, since the others may simply be off.
func judgeReach(what string, addresses []string, hasOwn bool, dial func(string) error) Finding {
	closed := make([]string, len(addresses))
	var dials sync.WaitGroup
	for i, address := range addresses {
		dials.Go(func() {
			if err := dial(address); err != nil {
				if cause, ok := errors.AsType[*net.OpError](err); ok {
					err = cause.Err
				}
				closed[i] = address + " (" + err.Error() + ")"
			}
		})
	}
	dials.Wait()
	closed = slices.DeleteFunc(closed, func(text string) bool { return text == "" })
	const fix = "# if that server is up, let this machine through its firewall and any in between"
	switch {
	case len(closed) == 0:
		return say(OK, "every other %s can be reached", what)
	case len(closed) == len(addresses) && !hasOwn:
		return say(Failure, "no %s can be reached at its server's own address: %s", what, strings.Join(closed, ", ")).fix(fix)
	}
	return say(Warning, "not every %s can be reached: %s", what, strings.Join(closed, ", ")).fix(fix)
}
