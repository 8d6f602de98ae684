package status_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/status"
)

func TestAnEjectedClusterIsNotToldToBringKeelsonBack(t *testing.T) {
	static := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Labels: map[string]string{kubeadm.ComponentLabel: "etcd"}, Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x"},
	}}
	for _, row := range []struct {
		name    string
		cluster status.Cluster
		want    string
	}{
		{"ejected", status.Cluster{Pods: []corev1.Pod{static}}, "kubeadm's static pods"},
		{"not finished", status.Cluster{Pods: []corev1.Pod{static}, Ejecting: true}, "eject has begun"},
		{"everything deleted", status.Cluster{}, status.Reapply},
		{"checkpoints with kubeadm's label", status.Cluster{Pods: []corev1.Pod{static}, ShapeKnown: true}, status.Reapply},
		{"settings deleted", status.Cluster{Pods: []corev1.Pod{static}, DaemonSets: healthy().DaemonSets}, status.Reapply},
	} {
		row.cluster.Missing = []string{"the Secret keelson-proof"}
		problems := status.Of(row.cluster).Problems
		says := func(text string) bool {
			return slices.ContainsFunc(problems, func(p status.Problem) bool { return strings.Contains(p.Message+p.Remedy, text) })
		}
		if !says(row.want) || row.want != status.Reapply && says(status.Reapply) {
			t.Errorf("%s: want %q in %+v", row.name, row.want, problems)
		}
	}
}
