package convert

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestAPatchChangesOnlyItsOwnKeys(t *testing.T) {
	theirs := map[string]string{"theirs": "kept"}
	nodes := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Annotations: theirs, Labels: theirs}}).CoreV1().Nodes()
	for _, stage := range []struct {
		say  string
		want map[string]string
	}{
		{string(Converted), map[string]string{"theirs": "kept", Annotation: string(Converted)}},
		{"", theirs},
	} {
		if err := Saying(stage.say).Apply(t.Context(), nodes, "n1"); err != nil {
			t.Fatal(err)
		}
		node, err := nodes.Get(t.Context(), "n1", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if !maps.Equal(node.Annotations, stage.want) || !maps.Equal(node.Labels, theirs) {
			t.Errorf("after saying %q: annotations %v, labels %v", stage.say, node.Annotations, node.Labels)
		}
	}
}
