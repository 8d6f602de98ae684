package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/yamltext"
)

// nodeCriticalPriority is the value of system-node-critical. Nothing resolves the class for a static pod.
const nodeCriticalPriority = 2000001000

// Of returns the checkpoint of a pod that is not on the boot path. It has its parent's name.
func Of(parent *corev1.Pod, sources Sources) (Checkpoint, error) {
	made, err := makeStatic(parent, parent.Name, sources)
	if err != nil {
		return Checkpoint{}, err
	}
	made.pod.Annotations[ParentAnnotation] = parent.Name
	return made.encode()
}

// static is a checkpoint in the making.
type static struct {
	parent  *corev1.Pod
	sources Sources
	pod     *corev1.Pod
	volumes []Volume
	// files holds each converted volume's files, by the volume's name.
	files map[string][]File
	// values holds, by container, the variables that came from Secrets and ConfigMaps.
	values map[string][]baton.Input
}

// makeStatic is the one conversion behind checkpoints and temporary pods.
func makeStatic(parent *corev1.Pod, name string, sources Sources) (*static, error) {
	switch {
	case parent.Spec.RuntimeClassName != nil:
		return nil, fmt.Errorf("it uses the RuntimeClass %s, which a kubelet cannot look up without the API", *parent.Spec.RuntimeClassName)
	case len(parent.Spec.ResourceClaims) > 0:
		return nil, errors.New("it uses resource claims, which a kubelet cannot look up without the API")
	}
	s := &static{
		parent: parent, sources: sources, files: map[string][]File{}, values: map[string][]baton.Input{},
		pod: &corev1.Pod{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
			ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, Name: name, Annotations: map[string]string{}},
			Spec:       detached(parent.Spec),
		},
	}
	if err := s.convertVolumes(); err != nil {
		return nil, err
	}
	for _, container := range containers(&s.pod.Spec) {
		if err := s.convertEnvironment(container); err != nil {
			return nil, err
		}
		container.ImagePullPolicy = corev1.PullIfNotPresent
		container.Resources.Requests = tokenRequests(container.Resources.Limits)
		releasePorts(container, s.pod.Spec.HostNetwork)
	}
	if resources := s.pod.Spec.Resources; resources != nil {
		resources.Requests = nil
	}
	return s, nil
}

func (s *static) encode() (Checkpoint, error) {
	manifest, err := yamltext.Marshal(s.pod)
	return Checkpoint{Namespace: s.pod.Namespace, Name: s.pod.Name, Manifest: manifest, Volumes: s.volumes}, err
}

// detached returns a copy of spec without what ties it to the scheduler, to one node or to a service account.
func detached(parent corev1.PodSpec) corev1.PodSpec {
	spec := *parent.DeepCopy()
	spec.NodeName, spec.NodeSelector, spec.Affinity = "", nil, nil
	spec.SchedulerName, spec.SchedulingGates, spec.TopologySpreadConstraints = "", nil, nil
	spec.SchedulingGroup, spec.EvictionResponders = nil, nil
	spec.ReadinessGates, spec.EphemeralContainers, spec.ImagePullSecrets, spec.ActiveDeadlineSeconds = nil, nil, nil, nil
	spec.ServiceAccountName, spec.DeprecatedServiceAccount, spec.AutomountServiceAccountToken = "", "", new(false)
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = "system-node-critical", new(int32(nodeCriticalPriority)), nil

	// The admission plug-in adds this volume, under a random name.
	isToken := func(name string) bool { return strings.HasPrefix(name, "kube-api-access-") }
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return isToken(v.Name) })
	for _, container := range containers(&spec) {
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return isToken(m.Name) })
	}
	return spec
}

func containers(spec *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for i := range spec.InitContainers {
		all = append(all, &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		all = append(all, &spec.Containers[i])
	}
	return all
}

// Images returns the image of each of a pod's containers, the init containers first.
func Images(pod *corev1.Pod) []string {
	var images []string
	for _, container := range containers(&pod.Spec) {
		images = append(images, container.Image)
	}
	return images
}

// tokenRequests asks for almost nothing, because the kubelet adds a checkpoint's requests to its parent's.
// They must be stated: a request that is left out defaults to the limit.
func tokenRequests(limits corev1.ResourceList) corev1.ResourceList {
	requests := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("10m"),
		corev1.ResourceMemory: resource.MustParse("1Mi"),
	}
	if _, limited := limits[corev1.ResourceEphemeralStorage]; limited {
		requests[corev1.ResourceEphemeralStorage] = resource.MustParse("1Mi")
	}
	for name, request := range requests {
		if limit, limited := limits[name]; limited && limit.Cmp(request) < 0 {
			requests[name] = limit
		}
	}
	return requests
}

// releasePorts claims no host port, or the kubelet would refuse the parent while its checkpoint exists.
func releasePorts(container *corev1.Container, hostNetwork bool) {
	if !hostNetwork {
		for i := range container.Ports {
			container.Ports[i].HostPort, container.Ports[i].HostIP = 0, ""
		}
		return
	}
	// On the host network every declared port is a host port, so the names that probes use have to go too.
	number := func(port *intstr.IntOrString) {
		for _, declared := range container.Ports {
			if port.Type == intstr.String && port.StrVal == declared.Name {
				*port = intstr.FromInt32(declared.ContainerPort)
			}
		}
	}
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		if probe != nil && probe.HTTPGet != nil {
			number(&probe.HTTPGet.Port)
		}
		if probe != nil && probe.TCPSocket != nil {
			number(&probe.TCPSocket.Port)
		}
	}
	if hooks := container.Lifecycle; hooks != nil {
		for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
			if hook != nil && hook.HTTPGet != nil {
				number(&hook.HTTPGet.Port)
			}
		}
	}
	container.Ports = nil
}
