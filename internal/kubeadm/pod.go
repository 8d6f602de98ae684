// Package kubeadm turns what Keelson runs into the files and objects of a cluster that kubeadm has made. It does no I/O.
package kubeadm

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

const (
	// PodFiles holds, as COMPONENT/VOLUME, what the static pods had from Secrets and ConfigMaps.
	PodFiles = layout.Kubernetes + "/static-pod-files"

	SuperAdminKubeconfig        = layout.Kubernetes + "/super-admin.conf"
	ControllerManagerKubeconfig = layout.Kubernetes + "/controller-manager.conf"
	SchedulerKubeconfig         = layout.Kubernetes + "/scheduler.conf"

	// ComponentLabel names the component on its static pod.
	ComponentLabel = "component"

	flexVolumeDir = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
)

var kubeconfigs = map[component.Name]string{component.ControllerManager: ControllerManagerKubeconfig, component.Scheduler: SchedulerKubeconfig}

// ManifestPath returns where kubeadm keeps a component's static pod.
func ManifestPath(name component.Name) string {
	return path.Join(layout.Manifests, string(name)+".yaml")
}

// Static is a plain static pod, with the files that it mounts.
type Static struct {
	Pod     *corev1.Pod
	Volumes []checkpoint.Volume
	// Settings is what kubeadm needs in order to make the pod again.
	Settings Component
}

// StaticPod returns the pod that runs a checkpoint's revision without baton or the proxy. The DaemonSet's template
// gives back what a checkpoint leaves out. voters are the ways to etcd, each as host:port, for a node with no member.
func StaticPod(c checkpoint.Checkpoint, template corev1.PodTemplateSpec, node nodestate.Node, voters []string) (Static, error) {
	pod, err := c.Pod()
	if err != nil {
		return Static{}, err
	}
	name := c.Component
	main := checkpoint.MainContainer(name, &pod.Spec)
	if main == nil || len(main.Command) < 2 {
		return Static{}, fmt.Errorf("the checkpoint %s does not run %s under baton", c.Name, name)
	}
	rewrite := rewriter(name, node, voters)
	s := Static{Pod: pod, Volumes: moveFiles(name, &pod.Spec, c.Volumes, rewrite)}
	dropVolumes(&pod.Spec)
	command := slices.DeleteFunc(slices.Concat(main.Command[1:], main.Args), func(arg string) bool { return isDropped(name, arg) })
	for i, arg := range command {
		command[i] = rewrite.Replace(arg)
	}
	s.Settings = settingsOf(*main, command[1:], pod.Spec.Volumes)
	main.Command, main.Args = node.Expand(command), nil
	main.Env = slices.DeleteFunc(main.Env, func(v corev1.EnvVar) bool { return strings.HasPrefix(v.Name, "KEELSON_") })
	addVolumes(name, &pod.Spec, main)
	addProbes(name, main)
	restore(name, pod, template, node)
	return s, s.independent()
}

func rewriter(name component.Name, node nodestate.Node, voters []string) *strings.Replacer {
	if node.Runs(component.Etcd) {
		voters = []string{fmt.Sprintf("127.0.0.1:%d", layout.EtcdClientPort)}
	}
	var pairs []string
	if len(voters) > 0 {
		pairs = append(pairs, fmt.Sprintf("https://127.0.0.1:%d", layout.ProxyEtcdPort), "https://"+strings.Join(voters, ",https://"))
	}
	if kubeconfig := kubeconfigs[name]; kubeconfig != "" {
		pairs = append(pairs, path.Join(layout.Credentials(string(name)), layout.KubeconfigFile), kubeconfig)
	}
	return strings.NewReplacer(pairs...)
}

// isDropped reports whether an argument names something that only Keelson keeps up.
func isDropped(name component.Name, arg string) bool {
	// Nobody renews the kubelets' serving certificates afterwards, and a node that kubeadm joins signs its own.
	return arg == "--kubelet-certificate-authority="+layout.PKI+"/kubelet-ca.crt" || arg == "--flex-volume-plugin-dir=/keelson" ||
		strings.HasSuffix(arg, "="+path.Join(layout.Credentials(string(name)), layout.ServingFile))
}

func moveFiles(name component.Name, spec *corev1.PodSpec, copies []checkpoint.Volume, rewrite *strings.Replacer) (moved []checkpoint.Volume) {
	for _, volume := range spec.Volumes {
		i := slices.IndexFunc(copies, func(c checkpoint.Volume) bool { return volume.HostPath != nil && c.Dir == volume.HostPath.Path })
		if i < 0 {
			continue
		}
		volume.HostPath.Path = path.Join(PodFiles, string(name), volume.Name)
		files := slices.Clone(copies[i].Files)
		for j := range files {
			// A scheduler's configuration file names its kubeconfig.
			files[j].Data = []byte(rewrite.Replace(string(files[j].Data)))
		}
		moved = append(moved, checkpoint.Volume{Dir: volume.HostPath.Path, Files: files})
	}
	return moved
}

func dropVolumes(spec *corev1.PodSpec) {
	own := []string{"baton", "baton-board", "node-state"}
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil && path.Dir(volume.HostPath.Path) == layout.Credentials("") {
			own = append(own, volume.Name)
		}
	}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return slices.Contains(own, v.Name) })
	for i := range spec.Containers {
		container := &spec.Containers[i]
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return slices.Contains(own, m.Name) })
	}
}

func addVolumes(name component.Name, spec *corev1.PodSpec, main *corev1.Container) {
	add := func(volume, at string, source corev1.VolumeSource) {
		if slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == at }) {
			return
		}
		for slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume }) {
			volume += "-2"
		}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: source})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: at, ReadOnly: source.HostPath != nil})
	}
	if file := kubeconfigs[name]; file != "" {
		add("kubeconfig", file, corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: file, Type: new(corev1.HostPathFile)}})
	}
	if name == component.ControllerManager {
		// It would have to create this on a read-only root.
		add("flexvolume-dir", flexVolumeDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
}

// Health says where a component answers on the loopback address.
type Health struct {
	Scheme      corev1.URIScheme
	Port        int32
	Live, Ready string
}

// HealthOf returns the Health of a control-plane component.
func HealthOf(name component.Name) Health {
	return map[component.Name]Health{
		component.Etcd:              {corev1.URISchemeHTTP, layout.EtcdMetricsPort, "/livez", "/readyz"},
		component.APIServer:         {corev1.URISchemeHTTPS, layout.APIPort, "/livez", "/readyz"},
		component.ControllerManager: {corev1.URISchemeHTTPS, layout.ControllerManagerPort, "/healthz", "/healthz"},
		component.Scheduler:         {corev1.URISchemeHTTPS, layout.SchedulerPort, "/livez", "/readyz"},
	}[name]
}

// addProbes gives the kubelet the work that baton did.
func addProbes(name component.Name, main *corev1.Container) {
	health := HealthOf(name)
	// The kubelet has no credentials to probe with.
	closed := slices.ContainsFunc(main.Command, func(arg string) bool {
		return arg == "--anonymous-auth=false" || strings.HasPrefix(arg, "--authentication-config")
	})
	probe := func(path string, period, failures int32) *corev1.Probe {
		p := &corev1.Probe{PeriodSeconds: period, TimeoutSeconds: 15, FailureThreshold: failures}
		if port := intstr.FromInt32(health.Port); closed {
			p.TCPSocket = &corev1.TCPSocketAction{Host: "127.0.0.1", Port: port}
		} else {
			p.HTTPGet = &corev1.HTTPGetAction{Host: "127.0.0.1", Port: port, Path: path, Scheme: health.Scheme}
		}
		return p
	}
	main.StartupProbe, main.LivenessProbe, main.ReadinessProbe = probe(health.Live, 2, 150), probe(health.Live, 10, 8), probe(health.Ready, 1, 3)
}

func restore(name component.Name, pod *corev1.Pod, template corev1.PodTemplateSpec, node nodestate.Node) {
	others := func(values map[string]string) map[string]string {
		kept := map[string]string{}
		maps.Copy(kept, values)
		maps.DeleteFunc(kept, func(key, _ string) bool { return key == component.Label || strings.HasPrefix(key, "keelson.dev/") })
		return kept
	}
	pod.Name, pod.Labels, pod.Annotations = string(name), others(template.Labels), others(template.Annotations)
	pod.Labels[ComponentLabel], pod.Labels["tier"] = string(name), "control-plane"
	switch name {
	case component.Etcd:
		pod.Annotations["kubeadm.kubernetes.io/etcd.advertise-client-urls"] = "https://" + netip.AddrPortFrom(node.Address, layout.EtcdClientPort).String()
	case component.APIServer:
		pod.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"] = netip.AddrPortFrom(node.Address, layout.APIPort).String()
	}
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		if original := checkpoint.MainContainer(component.Name(container.Name), &template.Spec); original != nil {
			container.Resources = original.Resources
		}
	}
	pod.Spec.Resources = cmp.Or(template.Spec.Resources, pod.Spec.Resources)
}

// keelsons matches the places and ports that go with Keelson.
var keelsons = regexp.MustCompile(fmt.Sprintf(`(%s|%s|%s|%s|%s)\b|(127\.0\.0\.1|localhost):(%d|%d|%d)\b`,
	layout.Lib, layout.Run, layout.Credentials(""), layout.CheckpointSecrets, layout.CheckpointConfigMaps,
	layout.ProxyAPIPort, layout.ProxyEtcdPort, layout.ProxyEventsPort))

// independent finds an edit by which the pod would work until Keelson is removed, and then no more.
func (s Static) independent() error {
	uses := map[string]string{}
	for _, container := range s.Pod.Spec.Containers {
		for _, arg := range slices.Concat(container.Command, container.Args) {
			flag, _, _ := strings.Cut(arg, "=")
			uses["the argument "+flag+" of "+container.Name] += arg + " "
		}
		for _, variable := range container.Env {
			uses["the variable "+variable.Name+" of "+container.Name] = variable.Value
		}
	}
	for _, volume := range s.Pod.Spec.Volumes {
		if volume.HostPath != nil {
			uses["the volume "+volume.Name] = volume.HostPath.Path
		}
	}
	for _, volume := range s.Volumes {
		for _, file := range volume.Files {
			uses["the file "+file.Path+" in the volume "+path.Base(volume.Dir)] = string(file.Data)
		}
	}
	for _, where := range slices.Sorted(maps.Keys(uses)) {
		if found := keelsons.FindString(uses[where]); found != "" {
			return fmt.Errorf("%s names %s, which goes with Keelson\n  change that first: kubectl -n %s edit daemonset/%s", where, found, component.Namespace, s.Pod.Name)
		}
	}
	return nil
}

// IsMirror reports whether a pod is the API's view of one of the control plane's static pods in kubeadm's layout.
func IsMirror(pod corev1.Pod) bool {
	return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" && slices.Contains(component.ControlPlane(), component.Name(pod.Labels[ComponentLabel]))
}
