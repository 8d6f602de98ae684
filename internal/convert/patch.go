package convert

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// NodePatch changes some of a Node's annotations and labels. A nil value removes its key.
type NodePatch struct {
	Annotations map[string]*string `json:"annotations,omitzero"`
	Labels      map[string]*string `json:"labels,omitzero"`
}

// Saying returns the patch that gives Annotation a value, or with no text removes it.
func Saying(text string) NodePatch {
	if text == "" {
		return NodePatch{Annotations: map[string]*string{Annotation: nil}}
	}
	return NodePatch{Annotations: map[string]*string{Annotation: &text}}
}

// Apply makes the change.
func (p NodePatch) Apply(ctx context.Context, nodes corev1client.NodeInterface, name string) error {
	patch, err := json.Marshal(struct {
		Metadata NodePatch `json:"metadata"`
	}{p})
	if err == nil {
		_, err = nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
