package change

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, text string) *config.Cluster {
	t.Helper()
	cfg, err := config.Parse("", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+text))
	must(t, err)
	return cfg
}

// fields is the API server's own field manager, which needs no server.
var fields = managedfieldstest.NewFakeFieldManager(applyconfigurations.NewTypeConverter(scheme.Scheme), appsv1.SchemeGroupVersion.WithKind("DaemonSet"))

// scheduler is one DaemonSet in a cluster.
type scheduler struct {
	t      *testing.T
	live   *unstructured.Unstructured
	stored object
}

func newScheduler(t *testing.T, settings string) *scheduler {
	s := &scheduler{t: t, live: &unstructured.Unstructured{}}
	s.stored = s.render(settings)
	s.live.SetGroupVersionKind(s.stored.GroupVersionKind())
	s.live = s.applied(s.stored, false)
	return s
}

func (s *scheduler) render(settings string) object {
	objects, err := objectsOf(parse(s.t, "components: {kube-scheduler: {"+settings+"}}"), version.Version)
	must(s.t, err)
	for _, o := range objects {
		if o.String() == "DaemonSet kube-system/kube-scheduler" {
			return o
		}
	}
	panic("no scheduler")
}

// typed passes an object through its type, as the API server does.
func (s *scheduler) typed(from runtime.Object, change func(*corev1.PodTemplateSpec)) *unstructured.Unstructured {
	var daemonSet appsv1.DaemonSet
	must(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(from.(*unstructured.Unstructured).Object, &daemonSet))
	change(&daemonSet.Spec.Template)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&daemonSet)
	must(s.t, err)
	return &unstructured.Unstructured{Object: content}
}

func (s *scheduler) applied(o object, force bool) *unstructured.Unstructured {
	result, err := fields.Apply(s.live.DeepCopy(), o.DeepCopy(), manifest.FieldManager, force)
	must(s.t, err)
	return s.typed(result, func(*corev1.PodTemplateSpec) {})
}

func (s *scheduler) edit(change func(*corev1.PodTemplateSpec)) {
	result, err := fields.Update(s.live.DeepCopy(), s.typed(s.live, change), "kubectl")
	must(s.t, err)
	s.live = result.(*unstructured.Unstructured)
}

// apply plans, and unless that is refused, writes. The write must give what the diff showed.
func (s *scheduler) apply(settings string, overwrite bool) *Plan {
	s.t.Helper()
	p, wanted := &Plan{}, s.render(settings)
	seen := rehearsal{live: s.live, stored: s.stored.Unstructured, afterStored: s.applied(s.stored, true), afterWanted: s.applied(wanted, true)}
	if p.add(wanted, seen, overwrite); p.Err() != nil {
		return p
	}
	for _, w := range p.writes {
		must(s.t, adopt(s.live, w.remove))
		s.live = s.applied(w.object, w.force)
		if diff := difference(s.live, s.typed(seen.afterWanted, func(*corev1.PodTemplateSpec) {}), false); diff != "" {
			s.t.Errorf("the result is not what was shown:\n%s", diff)
		}
	}
	s.stored = wanted
	return p
}

func expect(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		absent, mustLack := strings.CutPrefix(part, "!")
		if text := fmt.Sprint(got); strings.Contains(text, absent) == mustLack {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func addFlag(pod *corev1.PodTemplateSpec) {
	pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, "--v=3")
}

func TestChangeShowsOnlyItself(t *testing.T) {
	s := newScheduler(t, "")
	if p := s.apply("", false); len(p.Changes)+len(p.follow) > 0 {
		t.Errorf("nothing differs, but: %+v", p)
	}
	p := s.apply("extraArgs: [--v=2]", false)
	expect(t, p.Changes, "+        - --v=2", "!managedFields", "!\n- ")
	expect(t, p.follow, "kube-scheduler")
}

func TestEditIsNamedAndNotOverwritten(t *testing.T) {
	s := newScheduler(t, "")
	s.edit(addFlag)
	expect(t, s.apply("extraArgs: [--v=2]", false).Err(), `containers[name="kube-scheduler"].args was changed by kubectl`, "--overwrite")

	p := s.apply("", false)
	if p.Err() != nil || len(p.writes) > 0 || len(p.Kept) != 1 {
		t.Errorf("an edit of an object that is not reconfigured must stay and stop nothing: %+v", p)
	}
	p.refuseIfOnlyEdited()
	expect(t, p.Err(), "args was changed")

	expect(t, s.apply("", true).Changes, "-        - --v=3")
	expect(t, s.live, "!--v=3")
}

func TestWhatIsNoEdit(t *testing.T) {
	s := newScheduler(t, "files: [{path: /etc/keelson/a, content: a}]")
	var original corev1.PodTemplateSpec
	s.edit(func(pod *corev1.PodTemplateSpec) {
		original = *pod.DeepCopy()
		addFlag(pod)
		pod.Annotations, pod.Spec.Volumes, pod.Spec.Containers[0].VolumeMounts = nil, nil, nil
	})
	// As rollout undo, and then rollout restart.
	s.edit(func(pod *corev1.PodTemplateSpec) { *pod = original })
	s.edit(func(pod *corev1.PodTemplateSpec) { pod.Annotations["kubectl.kubernetes.io/restartedAt"] = "now" })
	if p := s.apply("extraArgs: [--v=2]", false); p.Err() != nil || len(p.Kept) > 0 {
		t.Fatalf("%v %v", p.Err(), p.Kept)
	}
	expect(t, s.live.Object["spec"], "--v=2", "restartedAt", "!/etc/keelson/a", "!keelson.dev/files")

	s.edit(func(pod *corev1.PodTemplateSpec) { args := pod.Spec.Containers[0].Args; args[len(args)-1] = "--v=4" })
	must(t, s.apply("extraArgs: [--v=4]", false).Err())
}

func TestAddedFieldsStayUnlessOverwritten(t *testing.T) {
	s := newScheduler(t, "")
	s.edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "mine", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv"}}})
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"memory": pod.Spec.Containers[0].Resources.Requests["cpu"]}
		pod.Spec.HostAliases = []corev1.HostAlias{{IP: "192.0.2.1", Hostnames: []string{"mine"}}}
	})
	p := s.apply("extraArgs: [--v=2]", false)
	must(t, p.Err())
	expect(t, p.Kept, `volumes[name="mine"] was added`, "limits.memory was added", "!hostPath")
	expect(t, s.live.Object["spec"], "mine", "limits")

	s.apply("extraArgs: [--v=2]", true)
	expect(t, s.live.Object["spec"], "!mine", "!limits")
	if p := s.apply("extraArgs: [--v=2]", false); len(p.Kept)+len(p.Changes) > 0 {
		t.Errorf("something is left: %v %v", p.Kept, p.Changes)
	}
}

func TestRefusals(t *testing.T) {
	running := parse(t, "")
	for text, want := range map[string]string{
		"kubernetesVersion: v1.36.0":             "bootstrap upgrade --to v1.36.0",
		"name: other":                            "name cannot change from keelson to other",
		"network: {serviceCIDRs: [10.9.0.0/24]}": "network.serviceCIDRs",
		"network: {podCIDRs: [10.9.0.0/16]}":     "network.podCIDRs",
		"network: {provider: none}":              "network.provider",
	} {
		expect(t, refuseSettings(running, parse(t, text)), want)
	}
	if refusals := refuseSettings(running, parse(t, "controlPlane: {schedulable: false}\nkubelet: {maxPods: 9}")); refusals != nil {
		t.Error(refusals)
	}
	objects, err := objectsOf(running, version.Version)
	must(t, err)
	for _, o := range objects {
		must(t, refuseRevision(o.Unstructured, o.Unstructured))
	}
	expect(t, newScheduler(t, "").apply("extraArgs: [--leader-elect-resource-name=x]", true).Err(), "identity")
}

func TestClusterKeepsItsBuild(t *testing.T) {
	objects, err := objectsOf(parse(t, ""), "v0.9")
	must(t, err)
	var cluster status.Cluster
	for _, o := range objects {
		expect(t, o.Unstructured.Object, "!"+version.Image(), "!bin/"+version.Version)
		if o.isWorkload() {
			cluster.Pods = append(cluster.Pods, corev1.Pod{Spec: corev1.PodSpec{Volumes: o.volumes()}})
		}
	}
	expect(t, Build(cluster), "v0.9")
}

func TestDiffHidesSecrets(t *testing.T) {
	of := func(kind, value string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"kind": kind, "data": map[string]any{"same": "hunter0", "other": value},
			"metadata": map[string]any{"annotations": map[string]any{corev1.LastAppliedConfigAnnotation: value}},
		}}
	}
	expect(t, difference(of("Secret", "hunter1"), of("Secret", "hunter2"), false), "other: (hidden, changed)", "!hunter")
	expect(t, difference(nil, of("Secret", "hunter2"), false), "other: (hidden)", "!hunter")
	expect(t, difference(of("ConfigMap", "hunter1"), of("ConfigMap", "hunter2"), true), "not shown", "!hunter")
}

func TestDiffHidesDigests(t *testing.T) {
	var diffs string
	const settings = "components: {etcd: {files: [{path: /etc/keelson/a, secret: true, content: %s}]}}"
	before, err := objectsOf(parse(t, fmt.Sprintf(settings, "a")), version.Version)
	must(t, err)
	after, err := objectsOf(parse(t, fmt.Sprintf(settings, "b")), version.Version)
	must(t, err)
	for i, o := range after {
		diffs += difference(before[i].Unstructured, o.Unstructured, o.secret)
	}
	expect(t, diffs, "digest: (hidden)", "keelson.dev/files: (hidden)", "!"+config.File{Content: "a"}.Sum(), "!"+config.File{Content: "b"}.Sum())
}

func TestEditedAddonIsLeftAlone(t *testing.T) {
	s := newScheduler(t, "")
	s.edit(addFlag)
	p, addon := &Plan{}, s.stored
	addon.addon = true
	p.add(addon, rehearsal{live: s.live, afterWanted: s.applied(addon, true)}, false)
	if p.Err() != nil || len(p.writes) > 0 || len(p.Kept) != 1 {
		t.Errorf("%+v", p)
	}
	expect(t, p.Notes, "left alone")
}

func TestIgnoredSettingsAreNamed(t *testing.T) {
	running := parse(t, "nodes: [{name: a, role: control-plane, address: 192.0.2.1}]")
	wanted := parse(t, "nodes: [{name: a, role: control-plane, address: 192.0.2.2, zone: z}]\n"+
		"etcd: {placement: external, external: {endpoints: ['https://192.0.2.5'], ca: a, certificate: b, key: c}}")
	expect(t, nodeNotes(running, wanted), "new address", "readdress --address ", "!zone", "!interface", "!role")
	expect(t, nodeNotes(wanted, running), "puts that label back")
	grown := parse(t, "nodes: [{name: a, role: control-plane}, {name: b, role: control-plane}]")
	expect(t, nodeNotes(parse(t, "nodes: [{name: a, role: control-plane}, {name: b}]"), grown), "node b: its new role", "!node a")
	expect(t, etcdNotes(wanted), "does not read")
	expect(t, append(nodeNotes(running, running), etcdNotes(running)...), "[]")
}

func TestPodRangeHoldsWithoutStoredConfiguration(t *testing.T) {
	cluster := status.Cluster{DaemonSets: make([]appsv1.DaemonSet, 1)}
	cluster.DaemonSets[0].Spec.Template.Spec.Containers = []corev1.Container{{Name: config.ComponentControllerManager, Args: []string{"--cluster-cidr=10.9.0.0/16"}}}
	expect(t, refusePodRange(cluster, parse(t, "")), "cannot change from [10.9.0.0/16] to [10.2.0.0/16]")
	expect(t, refusePodRange(cluster, parse(t, "network: {podCIDRs: [10.9.0.0/16]}")), "!cannot")
}
