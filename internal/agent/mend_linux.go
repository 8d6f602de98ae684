package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/nodestate"
)

const renewTimeout = 10 * time.Second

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

// renewServing asks the controller for the one certificate that a worker can neither issue nor leave to its kubelet.
func (a *agent) renewServing(ctx context.Context) {
	node, err := nodestate.NodeFile(a.root).Read()
	if err != nil || node.IsServer() || !credentials.ServingIsDue(a.root, node, time.Now()) {
		return
	}
	if err := a.askForServing(ctx, node); err != nil {
		slog.Error("cannot renew the kubelet's serving certificate", "error", err)
	}
}

func (a *agent) askForServing(ctx context.Context, node nodestate.Node) error {
	key, err := credentials.NodeKey(a.root)
	if err != nil {
		return err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	answer, err := admission.Submit(ctx, a.certificates, admission.Request{Name: node.Name, Address: node.Address, Hostname: hostname}, key)
	if err != nil {
		return err
	}
	return credentials.InstallAnswer(a.root, node, answer)
}
