package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/podwatch"
)

func TestAHeartbeatStartsNoPass(t *testing.T) {
	changes := 0
	mirror := podwatch.NewMirror[*corev1.Node](func() { changes++ })
	mirror.Reduce = reduceNode
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady}}}}
	for _, step := range []struct {
		name   string
		change func()
		counts int
	}{
		{"a new Node", func() {}, 1},
		{"a heartbeat", func() { node.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }, 0},
		{"an image", func() { node.Status.Images = []corev1.ContainerImage{{SizeBytes: 1}} }, 0},
		{"readiness", func() { node.Status.Conditions[0].Status = corev1.ConditionTrue }, 1},
		{"an address", func() { node.Status.Addresses = []corev1.NodeAddress{{Address: "192.0.2.11"}} }, 1},
		{"a label", func() { node.Labels = map[string]string{"a": "b"} }, 1},
	} {
		step.change()
		changes, node.ResourceVersion = 0, step.name
		if err := mirror.Update(node.DeepCopy()); err != nil || changes != step.counts {
			t.Errorf("%s counts as %d changes: %v", step.name, changes, err)
		}
	}
}
