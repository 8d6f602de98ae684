package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// eventLimit is what the API allows in an Event's message.
const eventLimit = 1024

// Warn leaves a warning Event on a pod. Saying the same thing again makes no second Event.
func Warn(ctx context.Context, client corev1client.EventsGetter, pod *corev1.Pod, reason, message string) error {
	if len(message) > eventLimit {
		message = strings.ToValidUTF8(message[:eventLimit], "")
	}
	sum := sha256.Sum256([]byte(string(pod.UID) + reason + message))
	now := metav1.Now()
	_, err := client.Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("checkpointer.%x", sum[:10])},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "checkpointer", Host: pod.Spec.NodeName},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
