package proof

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
)

// route says which API server a request goes to.
type route bool

const (
	throughProxy route = false
	// direct is the node's own server, reached as the proxies reach it.
	direct route = true
)

const etcdKey = "/keelson/proof"

func (p *Prover) config(kubeconfig string, by route) (*rest.Config, error) {
	config, err := kube.Config(kubeconfig)
	if err != nil || by == throughProxy {
		return config, err
	}
	node, err := nodestate.NodeFile(p.Root).Read()
	if err != nil {
		return nil, err
	}
	config.Host = "https://" + netip.AddrPortFrom(node.Address, layout.APIPort).String()
	config.ServerName = probe.API(p.Root, component.Checkpointer).ServerName
	return config, nil
}

// ownServerWorks has the node's own API server serve each of the clients that a cluster cannot do without.
func (p *Prover) ownServerWorks(ctx context.Context) error {
	config, err := p.config(p.Root.Path(layout.KubeletKubeconfig), direct)
	if err != nil {
		return err
	}
	kubelet, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := p.readNode(ctx, kubelet); err != nil {
		return err
	}
	if err := p.readAndWrite(ctx, direct); err != nil {
		return err
	}
	return errors.Join(p.leaseIsUsable(ctx, component.ControllerManager), p.leaseIsUsable(ctx, component.Scheduler))
}

// memberWrites writes through the node's own etcd member, unless a write through the API is sure to have done so.
func (p *Prover) memberWrites(ctx context.Context, name component.Name) error {
	node, err := nodestate.NodeFile(p.Root).Read()
	if err != nil {
		return err
	}
	// A new learner takes no writes.
	if endpoints, _ := nodestate.EndpointsFile(p.Root).Read(); name == component.Etcd && len(endpoints.Etcd) < 2 || !node.Runs(name) || !node.Member(name).HasRun {
		return nil
	}
	trust, err := probe.Etcd(p.Root, component.Checkpointer).Config()
	if err != nil {
		return err
	}
	if err := etcd.Put(ctx, netip.AddrPortFrom(node.Address, name.Etcd().ClientPort).String(), trust, etcdKey, p.Node); err != nil {
		return fmt.Errorf("cannot write to its member: %w", err)
	}
	return nil
}
