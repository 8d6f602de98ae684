package checkpoint_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
)

// podEdit is what somebody does with kubectl edit.
type podEdit func(*corev1.PodSpec, *corev1.Container)

func withArgs(args ...string) podEdit {
	return func(_ *corev1.PodSpec, c *corev1.Container) { c.Args = append(c.Args, args...) }
}

func insteadOf(flag string, args ...string) podEdit {
	return func(_ *corev1.PodSpec, c *corev1.Container) {
		c.Args = append(slices.DeleteFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, flag+"=") }), args...)
	}
}

// withVariables takes NAME=value, or an argument, which begins with a dash.
func withVariables(settings ...string) podEdit {
	return func(_ *corev1.PodSpec, c *corev1.Container) {
		for _, setting := range settings {
			if name, value, _ := strings.Cut(setting, "="); setting[0] == '-' {
				c.Args = append(c.Args, setting)
			} else {
				c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
			}
		}
	}
}

func withImage(image string) podEdit {
	return func(_ *corev1.PodSpec, c *corev1.Container) { c.Image = image }
}

// withMount mounts a host path, or an empty directory if that is "", in the place of whatever is there.
func withMount(at, hostPath string) podEdit {
	return func(spec *corev1.PodSpec, c *corev1.Container) {
		source := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		if hostPath != "" {
			source = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}
		}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "edited", VolumeSource: source})
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == at })
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "edited", MountPath: at})
	}
}

// readOnly mounts the host's directory read-only at its own path.
func readOnly(dir string) podEdit {
	return func(spec *corev1.PodSpec, c *corev1.Container) {
		withMount(dir, dir)(spec, c)
		c.VolumeMounts[len(c.VolumeMounts)-1].ReadOnly = true
	}
}

func TestAnExternalEtcdMayChangeItsEndpoints(t *testing.T) {
	const a, b, c, proxy = "https://a.example:2379", "https://b.example:2379", "https://c.example:2379", "https://127.0.0.1:2378"
	parent := renderedParents(t)[component.APIServer]
	with := func(servers string) *corev1.Pod {
		pod := parent.DeepCopy()
		insteadOf("--etcd-servers", "--etcd-servers="+servers)(&pod.Spec, checkpoint.MainContainer(component.APIServer, &pod.Spec))
		return pod
	}
	for _, test := range []struct {
		from, to string
		allowed  bool
	}{
		{a, a + "," + b, true},
		{a + "," + b, c + "," + b, true},
		{a + "," + b, b, true},
		{a + "," + b, c, false},
		{a + ",", c + ",", false},
		{a, "", false},
		{a, a + "," + proxy, false},
		{a, a + ",localhost:2378", false},
		{proxy, proxy + "," + a, false},
		{proxy + "," + a, a, false},
	} {
		if err := checkpoint.Refuse(component.APIServer, with(test.to), with(test.from)); (err == nil) != test.allowed {
			t.Errorf("from %s to %s: got %v", test.from, test.to, err)
		}
	}
}

func TestAnAPIServersWayToEtcd(t *testing.T) {
	parent := renderedParents(t)[component.APIServer]
	edited := func(flag string, others ...string) *corev1.Pod {
		pod := parent.DeepCopy()
		insteadOf(flag, others...)(&pod.Spec, checkpoint.MainContainer(component.APIServer, &pod.Spec))
		return pod
	}
	withoutEvents, external := edited("--etcd-servers-overrides"), edited("--etcd-servers", "--etcd-servers=https://a.example:2379")
	if err := errors.Join(checkpoint.Refuse(component.APIServer, withoutEvents, parent), checkpoint.Refuse(component.APIServer, parent, withoutEvents)); err != nil {
		t.Errorf("Events cannot come and go: %v", err)
	}
	if checkpoint.Refuse(component.APIServer, edited("--etcd-servers-overrides", "--etcd-servers-overrides=/secrets#https://127.0.0.1:2385"), parent) == nil {
		t.Error("Secrets may move to the etcd for Events")
	}
	move, moves := errors.AsType[*checkpoint.EtcdMove](checkpoint.Refuse(component.APIServer, external, parent))
	if !moves || !move.Leaves || !slices.Equal(move.To, []string{"https://a.example:2379"}) || !checkpoint.UsesExternalEtcd(external) || checkpoint.UsesExternalEtcd(parent) {
		t.Errorf("leaving the proxy gives %+v", move)
	}
	main := checkpoint.MainContainer(component.APIServer, &external.Spec)
	main.Args = append(main.Args, "--etcd-prefix=/other")
	if _, moves := errors.AsType[*checkpoint.EtcdMove](checkpoint.Refuse(component.APIServer, external, parent)); moves {
		t.Error("a move hides another refusal")
	}
}

func TestRefuse(t *testing.T) {
	const allowed = ""
	type outcome struct {
		edit podEdit
		want string
	}
	forAll := []outcome{
		{withArgs(), allowed},
		{withArgs("--no-such-flag"), allowed}, // a trial finds that out
		{withMount("/extra", "/srv"), allowed},
		{func(_ *corev1.PodSpec, c *corev1.Container) { c.Command = c.Command[1:] }, "does not begin with baton"},
		{func(_ *corev1.PodSpec, c *corev1.Container) { c.Command = nil }, "does not begin with baton"},
		{func(spec *corev1.PodSpec, _ *corev1.Container) { spec.HostNetwork = false }, "host network"},
		{withMount("/keelson", "/srv"), "does not begin with baton"},
		{withMount("/var/lib/keelson/state", ""), "/var/lib/keelson/state"},
		{withVariables("KEELSON_COMPONENT=other"), "KEELSON_COMPONENT"},
		{readOnly("/srv"), allowed},
		{func(spec *corev1.PodSpec, _ *corev1.Container) {
			spec.InitContainers = []corev1.Container{{Name: "wait"}}
		}, "init container"},
	}
	cases := map[component.Name][]outcome{
		component.Etcd: {
			{withArgs("--force-new-cluster"), "--force-new-cluster"},
			{withArgs("-force-new-cluster", "-log-level=warn"), "--force-new-cluster"},
			{withArgs("--force-new-cluster=false", "--force-new-cluster=1"), "--force-new-cluster"},
			{withArgs("--force-new-cluster=false"), allowed},
			{func(_ *corev1.PodSpec, c *corev1.Container) { c.Command = append(c.Command, "--force-new-cluster") }, "--force-new-cluster"},
			{withVariables("ETCD_FORCE_NEW_CLUSTER=true"), "--force-new-cluster"},
			{withVariables("A=force-new-cluster", "--$(A)"), "--force-new-cluster"},
			{withVariables("A=cluster", "B=force-new-$(A)", "--$(B)"), "--force-new-cluster"},
			{withVariables("ETCD_UNSAFE_NO_FSYNC=1"), "--unsafe-no-fsync"},
			{withVariables("ETCD_WAL_DIR=/tmp"), "--wal-dir from its default to /tmp"},
			{withVariables("ETCD_CONFIG_FILE=/etcd.yaml"), "--config-file"},
			{withVariables("NODE_NAME=other"), "--name"},
			{withVariables("ETCD_LOG_LEVEL=debug"), allowed},
			{withArgs("-data-dir", "/tmp"), "--data-dir"},
			{insteadOf("--data-dir"), "--data-dir from /var/lib/etcd to its default"},
			{insteadOf("--data-dir", "--data-dir", "/var/lib/etcd"), allowed},
			{insteadOf("--initial-cluster-state", "--initial-cluster-state=new"), "--initial-cluster-state"},
			{withArgs("--quota-backend-bytes=1000"), "lowers"},
			{withArgs("--quota-backend-bytes=8589934592"), allowed},
			{withMount("/var/lib/etcd", ""), "/var/lib/etcd"},
			{withMount("/var/lib/etcd", "/var/lib/etcd2"), "/var/lib/etcd"},
			{withMount("/var/lib/etcd", "/var/lib/etcd/"), allowed},
			{withMount("/var/lib/etcd/member/snap", ""), "/var/lib/etcd/member/snap"},
			{withMount("/var/lib/etcd/member/wal", "/mnt/fast"), "/var/lib/etcd/member/wal"},
			{withMount("/run/keelson/etcd", ""), "/run/keelson/etcd"},
			{readOnly("/var/lib/etcd"), "/var/lib/etcd read-only"},
			{withImage("registry.example:5000/etcd:v3.7.99@sha256:00"), allowed},
			{withImage("registry.example/etcd:3.8.0-0"), "from 3.7 to 3.8"},
			{withImage("registry.example/etcd:latest"), "names no version"},
			{withImage("registry.example:5000/etcd@sha256:00"), "names no version"},
		},
		component.APIServer: {
			{withArgs("--etcd-prefix=/other"), "--etcd-prefix"},
			{withArgs("--etcd_prefix", "/other"), "--etcd-prefix"},
			{withArgs("--secure-port=443"), "--secure-port"},
			{insteadOf("--secure-port", "--secure-port", "6443"), allowed},
			{insteadOf("--encryption-provider-config"), "--encryption-provider-config"},
			{withMount("/etc/kubernetes/pki/encryption.yaml", "/srv/other.yaml"), "the key to every Secret"},
			{withVariables("ETCD_ETCD_PREFIX=/other"), allowed},
		},
		component.ControllerManager: {
			{insteadOf("--controllers", "--controllers=*,-daemonset"), "DaemonSet controller"},
			{insteadOf("--controllers", "--controllers", "-daemonset-controller,*"), "DaemonSet controller"},
			{insteadOf("--controllers", "--controllers=job"), "DaemonSet controller"},
			{insteadOf("--controllers", "--controllers=job", "--controllers=daemonset"), allowed},
		},
		component.Scheduler: {{withArgs("--leader-elect-resource-name=other"), "--leader-elect-resource-name"}},
		component.Checkpointer: {
			{withMount("/etc/kubernetes/manifests", ""), "/etc/kubernetes/manifests"},
			{readOnly("/etc/kubernetes/manifests"), "/etc/kubernetes/manifests read-only"},
			{readOnly("/etc/kubernetes"), "/etc/kubernetes read-only"},
			{readOnly("/var/lib/keelson"), "/var/lib/keelson read-only"},
			{readOnly("/var/lib/keelson/state"), "/var/lib/keelson/state read-only"},
			{readOnly("/run/keelson"), "/run/keelson read-only"},
			{readOnly("/run/keelson/etcd"), "/run/keelson/etcd read-only"},
			{withArgs("--host-root=/other"), "--host-root"},
			{insteadOf("--host-root"), "--host-root"},
			{insteadOf("--host-root", "--host-root", "/host"), allowed},
			{withMount("/host", "/srv"), "no longer leads"},
			{withMount("/host", ""), "no longer leads"},
		},
	}
	for name, parent := range renderedParents(t) {
		static := func(edit podEdit) *corev1.Pod {
			pod := parent.DeepCopy()
			edit(&pod.Spec, checkpoint.MainContainer(name, &pod.Spec))
			made, err := checkpoint.OfParent(name, pod, checkpoint.Sources{})
			if err == nil {
				pod, err = made.Pod()
			}
			if err != nil {
				t.Fatal(err)
			}
			return pod
		}
		proven := static(withArgs())
		if err := checkpoint.Refuse(name, proven, nil); err != nil {
			t.Errorf("%s is refused as a first revision: %v", name, err)
		}
		board := outcome{readOnly("/run/keelson/" + string(name)), "read-only"}
		for i, test := range slices.Concat(cases[name], forAll, []outcome{board}) {
			if err := checkpoint.Refuse(name, static(test.edit), proven); (err == nil) != (test.want == allowed) || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s, edit %d: got %v, want %q", name, i, err, test.want)
			}
		}
	}
}
