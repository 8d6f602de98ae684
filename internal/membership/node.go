package membership

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/roster"
)

// NodeOf returns all that a Node says about its machine.
func NodeOf(node *corev1.Node) Node {
	n := Node{
		Name: node.Name, Exists: true, UID: string(node.UID), Roles: roster.RolesOf(node), Progress: roster.ProgressOf(node),
		Lends: roster.Lends(node), Zone: node.Labels[corev1.LabelTopologyZone],
		Tainted: slices.ContainsFunc(node.Spec.Taints, roster.IsMasterTaint),
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			n.Ready, n.Down = condition.Status == corev1.ConditionTrue, condition.Status == corev1.ConditionUnknown
		}
	}
	for _, reported := range node.Status.Addresses {
		if address, err := netip.ParseAddr(reported.Address); err == nil && (reported.Type == corev1.NodeInternalIP || reported.Type == corev1.NodeExternalIP) {
			n.Addresses = append(n.Addresses, address)
		}
	}
	return n
}
