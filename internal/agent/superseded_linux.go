package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/wake"
)

const (
	recoveryPace = 3 * time.Second
	greetTimeout = 2 * time.Second
	retireLimit  = 2 * time.Minute
)

// followRecovery keeps the servers from before a recovery from running a second cluster. etcd's new CA keeps them out
// of the recovered one, but enough of them have a quorum of their own, and their API servers' certificates are still good.
//
// One without a quorum reads the recovered cluster's roster, if its proxy knows the way. Those with a quorum read their own,
// so the recovered cluster's servers look for them, and write the news there, unless they are in use.
func (a *agent) followRecovery(ctx context.Context) {
	for wake.Pause(ctx, recoveryPace) {
		configMaps, _, _ := a.roster.Items()
		if len(configMaps) == 0 {
			continue
		}
		recovery := roster.RecoveryOf(configMaps[0])
		if recovery.EtcdCA == "" {
			continue
		}
		servers := a.listedServers()
		_, voters := roster.Endpoints(servers)
		switch own := credentials.EtcdFingerprint(a.root); {
		case own == recovery.EtcdCA && len(voters) > 0:
			recovery.Voters = voters
			var telling sync.WaitGroup
			for _, address := range recovery.Missing(servers, time.Now()) {
				telling.Go(func() { a.tell(ctx, address, recovery) })
			}
			telling.Wait()
		// The roster alone is one edit away from being wrong.
		case recovery.Supersedes(own) && slices.ContainsFunc(slices.Concat(recovery.Voters, voters), func(voter string) bool { return a.isForeign(ctx, voter) }):
			if err := a.retire(ctx, recovery); err != nil {
				slog.Error("cannot shut this former server down", "error", err)
			}
		}
	}
}

// as leads to one API server, with a component's credentials.
func (a *agent) as(name component.Name, server string) (*rest.Config, error) {
	config, err := a.configOf(name)
	if err == nil {
		config.Host, config.ServerName = server, "127.0.0.1"
	}
	return config, err
}

// asController returns a client that may change the roster and delete a Node.
func (a *agent) asController(server string) (corev1client.CoreV1Interface, error) {
	config, err := a.as(component.Controller, server)
	if err != nil {
		return nil, err
	}
	return corev1client.NewForConfig(config)
}

// tell ignores every failure: almost always, nothing is there.
func (a *agent) tell(ctx context.Context, address netip.Addr, recovery roster.Recovery) {
	server := netip.AddrPortFrom(address, layout.APIPort).String()
	if probe.Dial(ctx, server, time.Second) != nil {
		return
	}
	core, err := a.asController("https://" + server)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configMaps := core.ConfigMaps(component.Namespace)
	theirs, err := configMaps.Get(ctx, roster.ConfigMapName, metav1.GetOptions{})
	if err != nil || !recovery.Overrules(roster.RecoveryOf(theirs)) {
		return
	}
	if inUse, err := a.isInUse(ctx, "https://"+server, recovery); err != nil {
		return
	} else if inUse {
		if a.spare(ctx, address) == nil {
			slog.Warn("the cluster from before the recovery is in use, and is left running", "address", address)
		}
		return
	}
	recovery.Annotate(theirs)
	if _, err := configMaps.Update(ctx, theirs, metav1.UpdateOptions{}); err == nil {
		slog.Warn("a server from before the recovery has come back, and has been told to shut down", "address", address)
	}
}

// isInUse asks a former server for the Leases of its controllers.
func (a *agent) isInUse(ctx context.Context, server string, recovery roster.Recovery) (bool, error) {
	for _, name := range []component.Name{component.ControllerManager, component.Scheduler} {
		config, err := a.as(name, server)
		if err != nil {
			return false, err
		}
		client, err := coordinationclient.NewForConfig(config)
		if err != nil {
			return false, err
		}
		lease, err := client.Leases(component.Namespace).Get(ctx, string(name), metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
		if err == nil && recovery.Outlived(lease.Spec) {
			return true, nil
		}
	}
	return false, nil
}

// spare ends the search, for every server of the recovered cluster.
func (a *agent) spare(ctx context.Context, rival netip.Addr) error {
	core, err := a.asController(layout.LocalAPI)
	if err != nil {
		return err
	}
	configMaps := core.ConfigMaps(component.Namespace)
	own, err := configMaps.Get(ctx, roster.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	recovery := roster.RecoveryOf(own)
	if recovery.EtcdCA == "" || recovery.Rival.IsValid() {
		return nil
	}
	recovery.Rival = rival
	recovery.Annotate(own)
	_, err = configMaps.Update(ctx, own, metav1.UpdateOptions{})
	return err
}

// isForeign reports whether an etcd answers at host:port with a certificate that this node's CA for etcd did not sign.
func (a *agent) isForeign(ctx context.Context, voter string) bool {
	trust, err := a.etcdTrust()
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	connection, err := (&tls.Dialer{Config: trust}).DialContext(ctx, "tcp", voter)
	if err == nil {
		_ = connection.Close()
	}
	return errors.As(err, new(x509.UnknownAuthorityError))
}

// retire stops the kubelet for good, and then every pod, this one last. No data or key is touched.
func (a *agent) retire(ctx context.Context, recovery roster.Recovery) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retireLimit)
	defer cancel()
	slog.Error("the cluster was recovered without this server, which now shuts down; to use the machine again, run: bootstrap reset", "recovered", recovery.At)
	if err := nodestate.SupersededFile(a.root).Write(recovery.At); err != nil {
		return err
	}
	systemd, err := a.systemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	if err := systemd.Run(ctx, "keelson-superseded.service", "systemctl disable --now "+host.KubeletUnit+" && sync -f /etc/systemd/system"); err != nil {
		return err
	}
	if len(recovery.Voters) == 0 {
		if err := a.deregister(ctx); err != nil {
			slog.Error("cannot delete the Node that this machine's kubelet has registered", "error", err)
		}
	}
	pods, err := a.runtime.Pods(ctx)
	if err != nil {
		return err
	}
	for _, last := range []bool{false, true} {
		var removing sync.WaitGroup
		// Either the parent or a checkpoint runs this program, so the checkpointer's pods go together.
		for _, pod := range pods {
			if isCheckpointer(pod) == last {
				removing.Go(func() { _ = a.runtime.RemovePod(ctx, pod.ID) })
			}
		}
		removing.Wait()
	}
	return nil
}

func isCheckpointer(pod cri.Pod) bool {
	_, found := pod.Container(string(component.Checkpointer))
	return found && pod.Namespace == component.Namespace
}

// deregister frees the name in the recovered cluster, where the kubelet has had time to make a Node.
// With a record, the name is another machine's by now.
func (a *agent) deregister(ctx context.Context) error {
	core, err := a.asController(layout.LocalAPI)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if _, err := core.ConfigMaps(admission.RecordNamespace).Get(ctx, a.node, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	if err := core.Nodes().Delete(ctx, a.node, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
