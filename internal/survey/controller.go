package survey

import (
	"bytes"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
)

// TellController is Tell for a master's controller.
func (s *Surveyor) TellController(ctx context.Context, node string, pods []corev1.Pod, input []byte, subcommand ...string) ([]byte, error) {
	const name = string(component.Controller)
	for i := range pods {
		pod := &pods[i]
		if pod.Spec.NodeName == node && pod.Labels[component.Label] == name && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			var output bytes.Buffer
			err := s.run(ctx, pod, name, append([]string{"/usr/local/bin/controller"}, subcommand...), bytes.NewReader(input), &output)
			return output.Bytes(), err
		}
	}
	return nil, errors.New("no controller runs there")
}
