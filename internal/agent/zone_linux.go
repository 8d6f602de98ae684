package agent

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
)

// followZone takes the node's zone from its label, which a person or a cloud may have set. It asks only where servers have zones.
func (f *follower) followZone(ctx context.Context, node nodestate.Node) (nodestate.Node, error) {
	if time.Since(f.zoneReadAt) < mendEvery || !slices.ContainsFunc(f.listedServers(), func(s roster.Server) bool { return s.Zone != "" }) {
		return node, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	f.zoneReadAt = time.Now()
	// A zone is only a preference, so the last one that was known will do.
	if own, err := f.core.Nodes().Get(ctx, f.node, metav1.GetOptions{}); err == nil && own.Labels[corev1.LabelTopologyZone] != node.Zone {
		node.Zone = own.Labels[corev1.LabelTopologyZone]
		return node, f.record(node, node)
	}
	return node, nil
}
