package status

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kubeadm"
)

// EjectConfigMap, in kube-system, exists while bootstrap eject has begun and not finished.
const EjectConfigMap = "keelson-eject"

// BeingEjected is the reason that a command gives for not changing such a cluster.
const BeingEjected = "the cluster is being ejected, and the nodes that are converted no longer follow it"

// ejecting stands for every other problem, whose remedies would bring back what is being removed.
var ejecting = Problem{
	Message: "bootstrap eject has begun, and the nodes that it has converted are no longer Keelson's to judge",
	Remedy:  "bootstrap eject --yes",
}

// ejected does the same afterwards.
var ejected = Problem{
	Message: "this cluster runs from kubeadm's static pods, as after bootstrap eject, and is not Keelson's to judge",
	Remedy:  kubectl + " get pods",
}

// IsKubeadms reports whether static pods in kubeadm's layout run the cluster, and Keelson has neither settings nor DaemonSets there.
func (c Cluster) IsKubeadms() bool {
	return !c.ShapeKnown && slices.ContainsFunc(c.Pods, kubeadm.IsMirror) &&
		!slices.ContainsFunc(c.DaemonSets, func(set appsv1.DaemonSet) bool { return component.Name(set.Name).IsOwn() })
}
