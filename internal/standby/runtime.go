package standby

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/store"
)

// sighting is what one look at the runtime shows of a parent and its checkpoint.
type sighting struct {
	running, copyRuns bool
	// attempt names the newest container of the parent's ready sandbox. It changes at every restart.
	attempt string
	// newest is the parent's last sandbox, ready or not.
	newest cri.Pod
	// nameTaken means that some other static pod runs under the name that the checkpoint would have.
	nameTaken bool
}

// sight sorts sandboxes, given newest first, by the parent that they concern.
func sight(sandboxes []cri.Pod, node string) map[store.Key]sighting {
	all := make(map[store.Key]sighting, len(sandboxes))
	for _, sandbox := range sandboxes {
		key := store.Key{Namespace: sandbox.Namespace, Name: sandbox.Name}
		if sandbox.Static() {
			key.Name = strings.TrimSuffix(key.Name, "-"+node)
		}
		seen := all[key]
		switch {
		case sandbox.Static() && sandbox.Annotations[checkpoint.ParentAnnotation] == key.Name:
			seen.copyRuns = seen.copyRuns || sandbox.Running()
		case sandbox.Static():
			seen.nameTaken = seen.nameTaken || sandbox.Ready
		default:
			seen.running = seen.running || sandbox.Running()
			if seen.newest.ID == "" {
				seen.newest = sandbox
			}
			if sandbox.Ready && len(sandbox.Containers) > 0 && seen.attempt == "" {
				seen.attempt = sandbox.Containers[0].ID
			}
		}
		all[key] = seen
	}
	return all
}

// completed reports whether a parent has ended for good. The API may be away, or yet to hear of it.
func (l *Loop) completed(ctx context.Context, pod *corev1.Pod, sandbox cri.Pod) (bool, error) {
	if pod == nil || restartsAlways(pod) {
		return false, nil
	}
	for _, wanted := range pod.Spec.Containers {
		container, _ := sandbox.Container(wanted.Name)
		if !container.Exited {
			return false, nil
		}
		status, err := l.Runtime.Container(ctx, container.ID)
		if err != nil {
			return false, err
		}
		// "Unknown" is the runtime's reason for a container that a power cut ended.
		if status.ExitCode != 0 && (pod.Spec.RestartPolicy != corev1.RestartPolicyNever || status.Reason == "Unknown") {
			return false, nil
		}
	}
	return true, nil
}

// secureImages makes sure that a checkpoint could start after a power cut: containerd does not sync what it unpacks.
func (l *Loop) secureImages(ctx context.Context, pod *corev1.Pod) error {
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, image := range checkpoint.Images(pod) {
		if found, err := l.Runtime.HasImage(asking, image); err != nil {
			return err
		} else if !found {
			return fmt.Errorf("the runtime does not have %s yet", image)
		}
	}
	if l.imagesSynced {
		return nil
	}
	dir, err := l.Runtime.ImageFilesystem(asking)
	if err == nil {
		err = l.SyncFilesystem(dir)
	}
	l.imagesSynced = err == nil
	return err
}
