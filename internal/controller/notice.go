package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"keelson.dev/keelson/internal/component"
)

// noticeLimit is what the API allows in an Event's message.
const noticeLimit = 1024

// notice is a warning. Its Event is named after prefix and key, so that another leader makes no second one.
type notice struct {
	about                        corev1.ObjectReference
	prefix, key, reason, message string
}

func (n notice) leave(ctx context.Context, client kubernetes.Interface, at time.Time) error {
	sum, now := sha256.Sum256([]byte(n.key)), metav1.NewTime(at)
	_, err := client.CoreV1().Events(cmp.Or(n.about.Namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", n.prefix, sum[:10])},
		InvolvedObject: n.about,
		Type:           corev1.EventTypeWarning, Reason: n.reason,
		Message:        strings.ToValidUTF8(n.message[:min(len(n.message), noticeLimit)], ""),
		Source:         corev1.EventSource{Component: string(component.Controller)},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func nodeReference(node *corev1.Node) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}

func configMapReference(name string) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: component.Namespace, Name: name}
}
