package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsReady reports whether a Node, which may be nil, says that it is ready.
func IsReady(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
