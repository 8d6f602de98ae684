package standby

import (
	"errors"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/store"
)

// nameLimit leaves room in a file name for the suffixes of a manifest and of its temporary file.
const nameLimit = 230

// Asks reports whether a pod is one for the general checkpointer.
// A standalone checkpointer has no boot path, so there a control plane's pods are like any other.
func Asks(pod *corev1.Pod, standalone bool) bool {
	_, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	_, onBootPath := checkpoint.ComponentOf(pod)
	asks := pod.Annotations[checkpoint.Request] == "true" || pod.Annotations[checkpoint.LegacyRequest] == "true"
	return asks && !isMirror && (standalone || !onBootPath)
}

// wordOn reads the API's word from a parent, which is nil if the API lists none.
func wordOn(pod *corev1.Pod) Word {
	switch {
	case pod == nil:
		return Gone
	case pod.Status.Phase == corev1.PodSucceeded && !restartsAlways(pod):
		return Finished
	// A node's shutdown ends pods in either phase, and their checkpoints are for the boot that follows.
	case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return Gone
	case pod.Status.Phase == corev1.PodRunning:
		return Wanted
	}
	return Starting
}

func restartsAlways(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == "" || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

// reserved reports whether the key belongs to the boot path.
func reserved(key store.Key) bool {
	return slices.ContainsFunc(component.BootPath(), func(name component.Name) bool {
		_, isRevision := key.Revision(name)
		return isRevision || key == store.Key{Namespace: component.Namespace, Name: checkpoint.TemporaryName(name)}
	})
}

// isCheckpointer goes by the command, which a checkpoint keeps, unlike its parent's labels.
func isCheckpointer(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return len(c.Command) > 0 && path.Base(c.Command[0]) == string(component.Checkpointer)
	})
}

// parent is a pod that asks for a checkpoint, and what came of converting it.
type parent struct {
	pod     *corev1.Pod
	sources checkpoint.Sources
	// made is nil while there is an obstacle, and while the sources are unknown.
	made     *checkpoint.Checkpoint
	obstacle error
}

// convert returns last unless the pod or its sources have changed. The watch replaces an object that changes.
func convert(last parent, pod *corev1.Pod, api API) parent {
	next := parent{pod: pod}
	switch {
	case reserved(keyOf(pod)):
		next.obstacle = errors.New("its name is reserved for the control plane's own static pods")
		return next
	case len(pod.Namespace)+len(pod.Name) > nameLimit:
		next.obstacle = errors.New("its name is too long for a file")
		return next
	}
	var err error
	if next.sources, err = api.Sources(pod); err != nil {
		return parent{pod: pod}
	}
	if last.pod == pod && (last.made != nil || last.obstacle != nil) &&
		maps.Equal(last.sources.Secrets, next.sources.Secrets) && maps.Equal(last.sources.ConfigMaps, next.sources.ConfigMaps) {
		return last
	}
	made, err := checkpoint.Of(pod, next.sources)
	if next.obstacle = err; err == nil {
		next.made = &made
	}
	return next
}

func keyOf(pod *corev1.Pod) store.Key { return store.Key{Namespace: pod.Namespace, Name: pod.Name} }
