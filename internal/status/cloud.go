package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// uninitialized is the taint with which a kubelet registers when a cloud's controller manager is to complete its Node.
const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

func (c Cluster) cloudWarnings() []Problem {
	return append(c.uninitializedNodes(), c.departedWorkers()...)
}

// departedWorkers makes one warning of them all, since a scaling group leaves many.
func (c Cluster) departedWorkers() []Problem {
	const most = 5
	var names []string
	present := c.Names()
	for _, record := range c.Records {
		if record.Registered && !record.Remove && !slices.Contains(present, record.Name) {
			names = append(names, record.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return []Problem{{Message: "workers whose Nodes were deleted will give up their names and addresses to new machines: " + strings.Join(names, ", ") +
		"; if one still runs, restart its kubelet"}}
}

func (c Cluster) uninitializedNodes() []Problem {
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
