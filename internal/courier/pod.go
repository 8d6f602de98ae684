package courier

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
)

const (
	// Name is the label k8s-app of a courier's pod, and the name of its container.
	Name     = "keelson-courier"
	hostRoot = "/host"
	// lifetime, in seconds, ends a pod whose command was killed.
	lifetime = 3600
)

// abis holds where each architecture's programs look for glibc's loader, and Debian's name for its libraries' directory.
var abis = map[string]struct{ loader, triplet string }{
	"amd64":   {"/lib64/ld-linux-x86-64.so.2", "x86_64-linux-gnu"},
	"arm64":   {"/lib/ld-linux-aarch64.so.1", "aarch64-linux-gnu"},
	"arm":     {"/lib/ld-linux-armhf.so.3", "arm-linux-gnueabihf"},
	"ppc64le": {"/lib64/ld64.so.2", "powerpc64le-linux-gnu"},
	"riscv64": {"/lib/ld-linux-riscv64-lp64d.so.1", "riscv64-linux-gnu"},
	"s390x":   {"/lib/ld64.so.1", "s390x-linux-gnu"},
}

// podFor returns a pod in which the host's own programs can be run.
//
// The image has no shell and no C library, and is there only because a pod needs one. The host's chroot starts with the
// host's loader and libraries, and whatever it runs sees the host as the host does.
func podFor(node, architecture, image string) (*corev1.Pod, error) {
	abi, known := abis[architecture]
	if !known {
		return nil, fmt.Errorf("its architecture %q is none that Keelson knows", architecture)
	}
	onHost := func(dirs ...string) string { return hostRoot + strings.Join(dirs, ":"+hostRoot) }
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: Name + "-", Namespace: component.Namespace, Labels: map[string]string{component.Label: Name}},
		Spec: corev1.PodSpec{
			NodeName: node, HostNetwork: true, DNSPolicy: corev1.DNSDefault, PriorityClassName: "system-node-critical",
			RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(lifetime)), TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{
				Name: Name, Image: image, ImagePullPolicy: corev1.PullNever,
				Command: inHost("sleep", fmt.Sprint(lifetime)),
				Env: []corev1.EnvVar{
					// The first half serves before the chroot, and the second after it.
					{Name: "PATH", Value: onHost("/usr/sbin", "/usr/bin", "/sbin", "/bin") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"},
					{Name: "LD_LIBRARY_PATH", Value: onHost("/usr/lib/"+abi.triplet, "/lib/"+abi.triplet, "/usr/lib64", "/lib64", "/usr/lib", "/lib")},
				},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"SYS_CHROOT", "DAC_OVERRIDE"}},
				},
				VolumeMounts: []corev1.VolumeMount{
					{Name: "host", MountPath: hostRoot, MountPropagation: new(corev1.MountPropagationHostToContainer)},
					{Name: "loader", MountPath: abi.loader, ReadOnly: true},
				},
			}},
			Volumes: []corev1.Volume{hostPath("host", "/", corev1.HostPathDirectory), hostPath("loader", abi.loader, corev1.HostPathFile)},
		},
	}, nil
}

func hostPath(name, path string, kind corev1.HostPathType) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}}
}

func inHost(command ...string) []string { return append([]string{"chroot", hostRoot}, command...) }
