package selfhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/config"
)

// check finds every reason not to begin that this machine can know of, and changes nothing.
func (j *joiner) check(ctx context.Context) error {
	findings, err := j.survey(ctx)
	if err != nil {
		return err
	}
	return j.heed(findings)
}

func (j *joiner) survey(ctx context.Context) ([]preflight.Finding, error) {
	if err := refuseConverting(); err != nil {
		return nil, err
	}
	if err := j.find(ctx); err != nil {
		return nil, err
	}
	if recovery := j.cluster.Recovery; j.claimed && j.node.IsServer() && recovery.Supersedes(credentials.EtcdFingerprint(root)) {
		return nil, fmt.Errorf("this machine was a server before the cluster was recovered, at %s, and its etcd is not the cluster's any more"+
			"\n  copy from %s what you still need, run bootstrap reset, and join with a new token", recovery.At.Format(time.RFC3339), layout.EtcdData)
	}
	j.findEntrance(ctx)
	if err := j.findOutbound(ctx); err != nil {
		return nil, err
	}
	if err := j.identify(); err != nil {
		return nil, err
	}
	j.result.Node, j.result.Address = j.node.Name, j.node.Address
	info := j.cluster.Info
	j.want = preflight.Want{
		KubernetesVersion: info.KubernetesVersion, Ports: preflight.PortsOf(j.willRun), Claimed: j.claimed,
		Provider: info.Provider, Address: j.node.Address, PodRanges: info.PodCIDRs, ServiceRanges: info.ServiceCIDRs,
		HTTPProxy: j.outbound.Proxy != nil,
	}
	servers := role.Endpoints(j.node, j.cluster.Servers, nodestate.Endpoints{})
	if j.willRun(component.Etcd) || j.willRun(component.APIServer) {
		_, servers.Etcd = roster.Endpoints(j.cluster.Servers)
	}
	if j.entrance.Endpoint != "" {
		servers.API = j.entrance.Addresses
	}
	var reached []preflight.Finding
	var programsErr error
	var looking sync.WaitGroup
	looking.Go(func() { reached = j.reach(ctx, servers) })
	looking.Go(func() { programsErr = j.choosePrograms(ctx) })
	j.facts = preflight.Observe(ctx, j.want)
	looking.Wait()
	return append(preflight.Judge(j.facts, j.want), reached...), programsErr
}

// reach asks of a node with no etcd member only that it finds etcd as a client, which a load balancer is enough for.
func (j *joiner) reach(ctx context.Context, servers nodestate.Endpoints) []preflight.Finding {
	if j.willRun(component.Etcd) {
		return preflight.Reach(ctx, j.node, servers)
	}
	// A master never depends on a load balancer.
	if balancer := j.cluster.Info.EtcdEndpoint; balancer != "" && j.willRun(component.APIServer) && !j.willRun(component.Scheduler) {
		if servers.Etcd = append(servers.Etcd, balancer); probe.Dial(ctx, balancer, questionLimit) == nil {
			servers.Etcd = []string{balancer}
		}
	}
	return slices.DeleteFunc(preflight.Reach(ctx, j.node, servers), func(f preflight.Finding) bool { return f.Check == "etcd-peers" })
}

// willRun reports whether the component is, or is about to be, on this node.
func (j *joiner) willRun(name component.Name) bool {
	return j.node.Runs(name) || j.cluster.Info.Runs(j.asked, name)
}

// find prefers the token. A node that has been admitted does without, so a join can be finished after its token has expired.
func (j *joiner) find(ctx context.Context) (err error) {
	if err := j.readClaim(); err != nil {
		return err
	}
	_, err = os.Stat(credentials.KubeletClient)
	if j.claimed && errors.Is(err, os.ErrPermission) {
		return errors.New("only root can use this node's certificate\n  run it again with sudo")
	}
	admitted := j.claimed && err == nil
	j.search.Waiting = j.progress.Detail
	var tokenErr error
	if admitted && !j.node.IsServer() {
		if fault := credentials.ClientFault(root, j.node, time.Now()); fault != nil && j.search.Token == nil {
			return fmt.Errorf("the kubelet's certificate cannot be used: %w\n  on a master, get the whole command that replaces it: %s", fault, inspect.ReadmitCommand(j.node.Name))
		} else if fault != nil {
			admitted = false
		}
	}
	switch t := j.search.Token; {
	case t == nil && !admitted:
		return &InputError{errNoToken}
	case t != nil && j.claimed && t.Cluster != j.node.Cluster:
		return errors.New("this machine belongs to another cluster, whose CA is not the one that the token pins" +
			"\n  use a token of that cluster, or erase the machine's part in it: bootstrap reset")
	case t != nil:
		if j.cluster, tokenErr = j.search.Find(ctx); tokenErr == nil || !admitted {
			return tokenErr
		}
	}
	j.search.Token, j.search.Fingerprint, j.search.KeyPair = nil, j.node.Cluster, credentials.KubeletClient
	if j.cluster, err = j.search.Find(ctx); err != nil {
		return cmp.Or(tokenErr, err)
	}
	if tokenErr != nil {
		j.progress.Note("going on with the node's own certificate: " + firstLine(tokenErr.Error()))
	}
	return nil
}

// identify decides who this machine is. Every node begins as a worker, and gets its role as in any promotion.
func (j *joiner) identify() error {
	info := j.cluster.Info
	var nodes []config.Node
	for _, d := range info.Nodes {
		nodes = append(nodes, config.Node{Name: d.Name, Address: d.Address, Interface: d.Interface, AltNames: d.AltNames, Zone: d.Zone})
	}
	if j.claimed {
		if err := j.confirmNode(j.options, nodes); err != nil {
			return err
		}
	} else {
		declared, _, err := declaration(j.options.Name, nodes)
		if err != nil {
			return err
		}
		declared.Interface = cmp.Or(declared.Interface, info.Interface)
		if err := j.newNode(j.search.Fingerprint, j.options, declared, info.ServiceCIDRs[0], j.toward()); err != nil {
			return err
		}
		j.node.Components = nodestate.WorkerComponents()
		// From here on they are the checkpointer's to follow.
		j.node.DeclaredNames = info.DeclaredNames(j.node.Name)
	}
	j.node.SharedNames = union(j.node.SharedNames, info.SharedNames)
	_, err := j.settleAddresses(len(info.PodCIDRs) > 1)
	return err
}

// serverToReach returns a server's own address. The one that answered may be a load balancer's, or on another network.
func serverToReach(answered string, servers []roster.Server) netip.Addr {
	api, _ := roster.Endpoints(servers)
	if len(api) > 0 && !slices.Contains(api, answered) {
		answered = api[0]
	}
	at, _ := netip.ParseAddrPort(answered) // no address at all leaves the choice to the default route
	return at.Addr()
}
