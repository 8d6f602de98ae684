// Package proof asks a component for real work. A program that answers its probe may still be of no use.
package proof

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/layout"
)

// SecretName is the Secret in kube-system that servers read and write as proof.
const SecretName = "keelson-proof"

const (
	timeout = 3 * time.Second
	// leaseAge is how long a Lease may go unrenewed. Its holder renews it every 2 s.
	leaseAge = 6 * time.Second
)

// ErrNoVerdict means that the work is not done, but that the component may not be to blame.
var ErrNoVerdict = errors.New("no verdict yet")

// Prover does the work through the node's proxy, and also at the node's own server, since the proxy may choose another.
type Prover struct {
	Root    layout.Root
	Node    string
	Kubelet corev1client.CoreV1Interface
	Runtime *cri.Client

	mutex    sync.Mutex
	renewals map[component.Name]renewal
}

// renewal is when this node first saw a Lease's present version, since another master's clock proves nothing.
type renewal struct {
	version string
	seen    time.Time
}

// Work returns nil if the component has just done its job.
func (p *Prover) Work(ctx context.Context, name component.Name) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := p.readNode(ctx, p.Kubelet)
	switch name {
	case component.ControllerManager, component.Scheduler:
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNoVerdict, err)
		}
		return p.leaseIsRenewed(ctx, name)
	case component.Events:
		return p.memberWrites(ctx, name)
	case component.Checkpointer:
		if err == nil {
			_, err = p.Runtime.Pods(ctx)
		}
		return err
	}
	if err == nil {
		err = p.readAndWrite(ctx, throughProxy)
	}
	if err == nil && name == component.Etcd {
		err = p.memberWrites(ctx, name)
	}
	if err == nil && name == component.APIServer {
		err = p.ownServerWorks(ctx)
	}
	return err
}

func (p *Prover) readNode(ctx context.Context, kubelet corev1client.NodesGetter) error {
	if _, err := kubelet.Nodes().Get(ctx, p.Node, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("the kubelet cannot read its Node: %w", err)
	}
	return nil
}

// credentials returns a component's own way into the API, or nil on a node that does not run it.
func (p *Prover) credentials(name component.Name, by route) (*rest.Config, error) {
	path := p.Root.Path(layout.Credentials(string(name)), layout.KubeconfigFile)
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return p.config(path, by)
}

// readAndWrite changes this node's key in a Secret, which takes this cluster's data, its encryption key and a quorum.
func (p *Prover) readAndWrite(ctx context.Context, by route) error {
	config, err := p.credentials(component.Checkpointer, by)
	if config == nil {
		return err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	value := rand.Text()
	patch := fmt.Sprintf(`{"stringData":{%q:%q}}`, p.Node, value)
	secrets := client.Secrets(component.Namespace)
	if _, err := secrets.Patch(ctx, SecretName, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("cannot write: %w", err)
	}
	if _, err := secrets.Get(ctx, SecretName, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("cannot read: %w", err)
	}
	return nil
}

func (p *Prover) leases(name component.Name, by route) (coordinationclient.LeaseInterface, error) {
	config, err := p.credentials(name, by)
	if config == nil {
		return nil, err
	}
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.Leases(component.Namespace), nil
}

// leaseIsUsable renews a controller's Lease in its name, as a dry run.
func (p *Prover) leaseIsUsable(ctx context.Context, name component.Name) error {
	leases, err := p.leases(name, direct)
	if leases == nil {
		return err
	}
	lease, err := leases.Get(ctx, string(name), metav1.GetOptions{})
	if err == nil {
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s cannot use its Lease: %w", name, err)
}

func (p *Prover) leaseIsRenewed(ctx context.Context, name component.Name) error {
	leases, err := p.leases(name, throughProxy)
	if leases == nil {
		return errors.Join(fmt.Errorf("this node has no credentials for %s", name), err)
	}
	lease, err := leases.Get(ctx, string(name), metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("cannot read its Lease: %w", err)
	}
	if lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" || lease.Spec.RenewTime == nil {
		return errors.New("nobody holds its Lease")
	}
	renewed := lease.Spec.RenewTime.Time
	if host, _ := os.Hostname(); !strings.HasPrefix(*lease.Spec.HolderIdentity, host+"_") {
		renewed = p.lastChange(name, lease.ResourceVersion)
	}
	if time.Since(renewed) > leaseAge {
		return errors.New("its Lease is not being renewed")
	}
	return nil
}

func (p *Prover) lastChange(name component.Name, version string) time.Time {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	last, known := p.renewals[name]
	if p.renewals == nil {
		p.renewals = map[component.Name]renewal{}
	}
	if known && last.version != version {
		last.seen = time.Now()
	}
	last.version = version
	p.renewals[name] = last
	return last.seen
}
