package status

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// uninitialized is the taint with which a kubelet registers when a cloud's controller manager is to complete its Node.
const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

func (c Cluster) cloudWarnings() []Problem {
	var names []string
	for _, node := range c.Nodes {
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == uninitialized }) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Problem{{Message: "no workloads are scheduled on " + strings.Join(names, ", ") + " until a cloud controller manager has removed the taint " + uninitialized +
		"; run your cloud's, or read its log"}}
}
