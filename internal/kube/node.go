package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsReady reports whether a Node, which may be nil, says that it is ready.
func IsReady(node *corev1.Node) bool { return readinessIs(node, corev1.ConditionTrue) }

// IsSilent reports whether the cluster has stopped hearing from the kubelet of a Node, which may be nil.
func IsSilent(node *corev1.Node) bool { return readinessIs(node, corev1.ConditionUnknown) }

func readinessIs(node *corev1.Node, status corev1.ConditionStatus) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == status
	})
}
