package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
)

// followEndpoints keeps the proxy's lists in step with the roster.
func (f *follower) followEndpoints(ctx context.Context, o role.Observed) error {
	current, _ := nodestate.EndpointsFile(f.root).Read() // a lost file is made again
	next := role.Endpoints(o.Node, o.Servers, current)
	if o.External && o.Node.Etcd == nil && len(o.Servers) > 0 && !roster.HaveMembers(o.Servers) {
		next.Etcd = nil // the cluster has moved to an external etcd
	}
	var refused error
	if next.EtcdEndpoint != "" && next.EtcdEndpoint != current.EtcdEndpoint && o.Node.IsServer() {
		refused = f.checkEtcdEndpoint(ctx, next.EtcdEndpoint, o.Servers)
	}
	if next.EtcdEndpoint != "" && (refused != nil || !o.Node.IsServer()) {
		next.EtcdEndpoint = current.EtcdEndpoint
	}
	if next.Equal(current) {
		return refused
	}
	return errors.Join(refused, f.relist(ctx, o, current, next))
}

var errEtcdEndpoint = errors.New("it does not use etcd.endpoint")

// checkEtcdEndpoint is needed because no trial judges a load balancer, and the etcd for Events has the same certificates.
func (f *follower) checkEtcdEndpoint(ctx context.Context, endpoint string, servers []roster.Server) error {
	trust, err := f.etcdTrust()
	if err != nil {
		return err
	}
	members, err := etcd.SameCluster(ctx, []string{endpoint}, trust)
	if err != nil {
		// The cause names ports that change, and each change would be reported.
		slog.Debug("cannot ask etcd's load balancer", "error", err)
		return fmt.Errorf("%w yet: no voter answers at %s", errEtcdEndpoint, endpoint)
	}
	if !slices.ContainsFunc(servers, func(s roster.Server) bool { return s.Member != nil && s.Member.ID == members[0] }) {
		return fmt.Errorf("%w: %s leads to another etcd than the cluster's main one", errEtcdEndpoint, endpoint)
	}
	return nil
}

// relist takes a new list only if one of its servers can be reached, or a slip would cut the node off for good.
func (f *follower) relist(ctx context.Context, o role.Observed, current, next nodestate.Endpoints) error {
	if !slices.Equal(next.API, current.API) && !f.usesEndpoint(o.Node) && !anyAccepts(ctx, next.API) {
		return fmt.Errorf("keeping the API servers %v, since none of %v answers", current.API, next.API)
	}
	if len(next.Etcd) > 0 && !slices.Equal(next.Etcd, current.Etcd) && !anyAccepts(ctx, next.ToEtcd()) {
		return fmt.Errorf("keeping the etcd members %v, since none of %v answers", current.Etcd, next.Etcd)
	}
	slog.Info("the servers have changed", "api", next.API, "etcd", next.Etcd)
	return nodestate.EndpointsFile(f.root).Write(next)
}

func anyAccepts(ctx context.Context, servers []string) bool {
	return slices.ContainsFunc(servers, func(server string) bool { return probe.Dial(ctx, server, time.Second) == nil })
}
