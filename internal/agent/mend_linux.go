package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/wake"
)

const (
	renewTimeout   = 10 * time.Second
	restartTimeout = 2 * time.Minute
)

// mendNode restores the node's own files: its values, its list of servers and its certificates.
func (a *agent) mendNode() {
	err := errors.Join(nodestate.NodeFile(a.root).Mend(), nodestate.EndpointsFile(a.root).Mend())
	if node, readErr := nodestate.NodeFile(a.root).Read(); readErr == nil {
		issued, issueErr := credentials.Ensure(a.root, node, time.Now())
		if len(issued) > 0 {
			slog.Info("wrote credentials", "files", issued)
		}
		err = errors.Join(err, issueErr)
	}
	if err != nil {
		slog.Error("cannot mend the node's files", "error", err)
	}
}

// renewServing asks the controller for the one certificate that a worker can neither issue nor leave to its kubelet,
// and for the other if the kubelet has failed to rotate it.
func (a *agent) renewServing(ctx context.Context) {
	node, err := nodestate.NodeFile(a.root).Read()
	if err != nil || node.IsServer() || !credentials.ServingIsDue(a.root, node, time.Now()) && !credentials.ClientIsDue(a.root, node, time.Now()) {
		return
	}
	if err := a.askForServing(ctx, node); err != nil {
		slog.Error("cannot renew the kubelet's certificates", "error", err)
	}
}

func (a *agent) askForServing(ctx context.Context, node nodestate.Node) error {
	answer, err := a.askController(ctx, node)
	if err != nil {
		return err
	}
	return credentials.InstallAnswer(a.root, node, answer)
}

func (a *agent) askController(ctx context.Context, node nodestate.Node) (admission.Answer, error) {
	key, keyErr := credentials.NodeKey(a.root)
	hostname, err := os.Hostname()
	if err = errors.Join(keyErr, err); err != nil {
		return admission.Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	return admission.Submit(ctx, a.certificates, admission.Request{Name: node.Name, Address: node.Address, Hostname: hostname}, key)
}

// restartKubelets has the kubelet take up each client certificate that it did not obtain itself.
func (a *agent) restartKubelets(ctx context.Context) {
	var trouble daemon.Trouble
	for wake.Pause(ctx, time.Second) {
		err := credentials.RestartKubeletBy(a.root, func() error { return a.restartKubelet(ctx) })
		if trouble.IsNew(ctx, err) {
			slog.Warn("the kubelet has yet to be restarted with its new certificate", "error", err)
		}
	}
}

func (a *agent) restartKubelet(ctx context.Context) error {
	if state := kubelet.StateOf(a.root); state != nil && state.Pending != "" {
		return errors.New("its settings are on trial")
	}
	// In a boot the kubelet must first start the control plane, and afterwards has no back-off to sit out.
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := a.core.Nodes().Get(asking, a.node, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return errors.New("the API does not answer")
	}
	systemd, err := a.systemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	slog.Info("restarting the kubelet with its new certificate")
	restarting, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	return systemd.Restart(restarting, host.KubeletUnit)
}

// catchUp is for a server that is given the keys while it still holds those of an earlier role.
func (a *agent) catchUp(o role.Observed) error {
	if own := roster.Find(o.Servers, a.node); own != nil && len(own.Sealed) > 0 && o.Node.IsServer() {
		return credentials.CatchUp(a.root, o.Node, own.Sealed)
	}
	return nil
}
