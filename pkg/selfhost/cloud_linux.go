package selfhost

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// showAddresses does what a kubelet leaves to the cloud once its Node has any address. The cloud's controller
// manager takes minutes to notice, and never looks at a node that it has yet to initialize.
func (m *mover) showAddresses(ctx context.Context, node *corev1.Node) error {
	var addresses []corev1.NodeAddress
	for _, address := range m.settings.Addresses {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
	}
	node.Status.Addresses = append(addresses, slices.DeleteFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		return a.Type == corev1.NodeInternalIP || a.Address == m.from.String() || a.Address == m.to.String()
	})...)
	ctx, cancel := context.WithTimeout(ctx, questionLimit)
	defer cancel()
	_, err := m.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}
