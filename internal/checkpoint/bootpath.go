package checkpoint

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
)

const revisionLength = 10

// ComponentOf returns the boot-path component whose parent the pod is, if it is one.
func ComponentOf(pod *corev1.Pod) (component.Name, bool) {
	name := component.Name(pod.Labels[component.Label])
	if pod.Namespace != component.Namespace || !name.OnBootPath() {
		return "", false
	}
	// A pod that outlives its DaemonSet, after a deletion that orphans it, is still the parent.
	owner := metav1.GetControllerOf(pod)
	return name, owner == nil || owner.Kind == "DaemonSet" && owner.Name == string(name)
}

// BootPathName returns the name of a revision's checkpoint. Each has its own, because a kubelet
// that cannot reach the API never replaces a static pod with another of the same name.
func BootPathName(name component.Name, revision string) string {
	return string(name) + "-checkpoint-" + revision
}

// TemporaryName returns the name of the pod that serves a component until the hand-off.
func TemporaryName(name component.Name) string { return "bootstrap-" + string(name) }

// OfParent returns the checkpoint of a boot-path pod.
func OfParent(name component.Name, parent *corev1.Pod, sources Sources) (Checkpoint, error) {
	revision, err := revisionOf(parent, sources)
	if err != nil {
		return Checkpoint{}, err
	}
	made, err := makeStatic(parent, BootPathName(name, revision), sources)
	if err != nil {
		return Checkpoint{}, err
	}
	made.pod.Labels = map[string]string{ComponentLabel: string(name), RevisionLabel: revision}
	made.pod.Annotations[ParentAnnotation] = parent.Name
	c, err := made.contender(name, baton.Checkpoint, revision)
	c.Template = parent.Labels[appsv1.ControllerRevisionHashLabelKey]
	return c, err
}

// Temporary returns the static pod that stands in for a DaemonSet until the hand-off.
func Temporary(daemonSet *appsv1.DaemonSet, sources Sources) (Checkpoint, error) {
	name := component.Name(daemonSet.Name)
	made, err := makeStatic(TemplatePod(daemonSet), TemporaryName(name), sources)
	if err != nil {
		return Checkpoint{}, err
	}
	return made.contender(name, baton.Temporary, "")
}

// TemplatePod returns a pod as the DaemonSet would make it.
func TemplatePod(daemonSet *appsv1.DaemonSet) *corev1.Pod {
	template := daemonSet.Spec.Template.DeepCopy()
	template.Namespace = daemonSet.Namespace
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// Pod decodes the checkpoint's manifest.
func (c Checkpoint) Pod() (*corev1.Pod, error) {
	var pod corev1.Pod
	if err := yaml.Unmarshal(c.Manifest, &pod); err != nil {
		return nil, fmt.Errorf("the manifest of %s: %w", c.Name, err)
	}
	return &pod, nil
}

// contender finishes a static pod whose main container runs baton.
func (s *static) contender(name component.Name, role baton.Role, revision string) (Checkpoint, error) {
	main := MainContainer(name, &s.pod.Spec)
	if main == nil {
		return Checkpoint{}, fmt.Errorf("it has no container named %s", name)
	}
	// baton probes its own child, and only a parent's baton answers the kubelet.
	main.ReadinessProbe, main.LivenessProbe, main.StartupProbe = nil, nil, nil
	main.Env = append(main.Env, corev1.EnvVar{Name: baton.RoleVariable, Value: string(role)})
	if revision != "" {
		main.Env = append(main.Env, corev1.EnvVar{Name: baton.RevisionVariable, Value: revision})
	}
	made, err := s.encode()
	made.Component, made.Revision, made.Inputs = name, revision, s.inputs(main)
	return made, err
}

// MainContainer returns the container that runs the component, or nil.
func MainContainer(name component.Name, spec *corev1.PodSpec) *corev1.Container {
	if i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == string(name) }); i >= 0 {
		return &spec.Containers[i]
	}
	return nil
}

// inputs lists the values and files from Secrets and ConfigMaps, as the container sees them.
func (s *static) inputs(container *corev1.Container) []baton.Input {
	inputs := s.values[container.Name]
	for _, mount := range container.VolumeMounts {
		for _, file := range s.files[mount.Name] {
			rest, inside := file.Path, mount.SubPathExpr == ""
			if mount.SubPath != "" {
				rest, inside = strings.CutPrefix(file.Path+"/", path.Clean(mount.SubPath)+"/")
			}
			if inside {
				inputs = append(inputs, baton.Input{File: path.Join(mount.MountPath, rest), SHA256: baton.Digest(file.Data)})
			}
		}
	}
	return inputs
}

// revisionOf hashes a pod's spec and the data that it uses. Every pod of one template gets the same result.
func revisionOf(parent *corev1.Pod, sources Sources) (string, error) {
	made, err := makeStatic(parent, "", sources)
	if err != nil {
		return "", err
	}
	content, err := json.Marshal(struct {
		Parent, Static corev1.PodSpec
		Volumes        []Volume
	}{detached(parent.Spec), made.pod.Spec, made.volumes})
	return baton.Digest(content)[:revisionLength], err
}

// IsRevision reports whether text has the form of a revision.
func IsRevision(text string) bool {
	return len(text) == revisionLength && strings.Trim(text, "0123456789abcdef") == ""
}
