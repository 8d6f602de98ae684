package kubelet

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Requires reports whether a kubelet starts no pod with this volume, which may be nil, while the host lacks its path.
func Requires(source *corev1.HostPathVolumeSource) bool {
	return source != nil && source.Type != nil && *source.Type != corev1.HostPathUnset && !strings.HasSuffix(string(*source.Type), "OrCreate")
}
