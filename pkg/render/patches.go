package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/pkg/config"
)

// applyPatches returns the workload's JSON after every patch that is sound, and records the others as problems.
func (w *workload) applyPatches(data []byte, original *object, patches []config.Document) []byte {
	var schema any = appsv1.DaemonSet{}
	if original.Kind == "Deployment" {
		schema = appsv1.Deployment{}
	}
	for i, patch := range patches {
		var result object
		patched, err := strategicpatch.StrategicMergePatch(data, patch.JSON(), schema)
		if err == nil {
			err = json.Unmarshal(patched, &result)
		}
		if err == nil {
			err = w.checkPatched(original, &result)
		}
		if err != nil {
			w.fail("patches", i, "", "cannot be applied: %v", err)
			continue
		}
		data = patched
	}
	return data
}

// checkPatched refuses now what the API server or the checkpointer would refuse later.
func (w *workload) checkPatched(before, after *object) error {
	if after.TypeMeta != before.TypeMeta || after.Metadata.Name != before.Metadata.Name || after.Metadata.Namespace != before.Metadata.Namespace {
		return fmt.Errorf("the object must remain the %s %s/%s", before.Kind, before.Metadata.Namespace, before.Metadata.Name)
	}
	label := component.Label
	if !reflect.DeepEqual(after.Spec.Selector, before.Spec.Selector) || after.Spec.Template.Labels[label] != before.Spec.Template.Labels[label] {
		return fmt.Errorf("it changes the selector or the label %s", label)
	}
	was, is := before.container(w.name), after.container(w.name)
	if is == nil {
		return fmt.Errorf("it removes the container %s", w.name)
	}
	pod := &after.Spec.Template.Spec
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if container.Image == "" {
			return fmt.Errorf("it leaves the container %q without an image; the main container is named %s", container.Name, w.name)
		}
		for _, mount := range container.VolumeMounts {
			if !slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				return fmt.Errorf("there is no volume %q to mount at %s", mount.Name, mount.MountPath)
			}
		}
	}
	if !component.Name(w.name).OnBootPath() {
		return nil
	}
	switch {
	case !pod.HostNetwork:
		return errors.New("a boot-path pod must stay on the host network")
	case len(is.Command) != len(was.Command) || is.Command[0] != was.Command[0]:
		return fmt.Errorf("the command must remain %s and the program", was.Command[0])
	case !slices.Equal(w.identity(before), w.identity(after)):
		return fmt.Errorf("it changes the cluster's identity, which is %v; a patch replaces the whole of args, so use extraArgs for flags", w.identity(before))
	}
	return nil
}

// identity lists the flags that say which cluster the component serves, and for etcd where its data is.
func (w *workload) identity(o *object) []string {
	main := o.container(w.name)
	facts := slices.DeleteFunc(slices.Clone(main.Args), func(arg string) bool { return !config.ChangesIdentity(w.name, arg) })
	for _, mount := range main.VolumeMounts {
		for _, volume := range o.Spec.Template.Spec.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil && slices.Contains(main.Args, "--data-dir="+mount.MountPath) {
				facts = append(facts, "hostPath="+volume.HostPath.Path+mount.SubPath)
			}
		}
	}
	slices.Sort(facts)
	return facts
}
