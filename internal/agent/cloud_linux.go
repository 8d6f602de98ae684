package agent

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/nodestate"
)

// watchOwnNode is needed only where a cloud, and not the kubelet, says what the Node's addresses are.
func (f *follower) watchOwnNode(ctx context.Context) {
	if settings, err := kubelet.SettingsFile(f.root).Read(); err == nil && settings.CloudProvider != "" {
		f.own.Run(ctx, f.core.RESTClient(), &corev1.Node{}, "nodes", "", fields.OneTermEqualSelector("metadata.name", f.node))
	}
}

// followCloud keeps the kubelet's serving certificate good for the address at which API servers call it.
func (f *follower) followCloud(ctx context.Context) {
	own, _, _ := f.own.Items()
	if len(own) == 0 {
		return
	}
	node, err := nodestate.NodeFile(f.root).Read()
	next := node
	if next.CloudAddress = admission.CloudAddress(own[0], node.Address); err != nil || next.CloudAddress == node.CloudAddress {
		return
	}
	slog.Info("the cloud has changed the address at which the kubelet is called", "address", next.CloudAddress)
	if err := f.record(node, next); err != nil {
		slog.Error("cannot record the cloud's address", "error", err)
	}
	f.mendNode()
	f.renewServing(ctx)
}
