package kubeadm

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
)

// IsMirror reports whether a pod is the API's view of one of the control plane's static pods in kubeadm's layout.
func IsMirror(pod corev1.Pod) bool {
	return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" && slices.Contains(component.ControlPlane(), component.Name(pod.Labels[ComponentLabel]))
}
