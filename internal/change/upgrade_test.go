package change

import (
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
)

// clusterOf has the workloads of a configuration, and one node.
func clusterOf(t *testing.T, cfg *config.Cluster) status.Cluster {
	objects, err := objectsOf(cfg, version.Version)
	must(t, err)
	cluster := status.Cluster{Nodes: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}}}
	cluster.Nodes[0].Status.NodeInfo.KubeletVersion = cfg.KubernetesVersion
	for _, o := range objects {
		if o.isWorkload() {
			set := appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: o.GetName()}}
			set.Spec.Template.Spec = o.podSpec()
			cluster.DaemonSets = append(cluster.DaemonSets, set)
		}
	}
	return cluster
}

func TestApplyChangesNothingAtAnyStepOfAnUpgrade(t *testing.T) {
	const file = "etcd: {events: true}\ncomponents: {kube-scheduler: {extraArgs: [--v=2]}, etcd: {image: example.com/etcd}}"
	stored := parse(t, file+"\nkubernetesVersion: v1.36.3")
	request := upgrade.Request{To: "v1.37.2", Pins: map[string]string{"etcd": "3.7.1-0"}}
	plan := upgrade.ToVersions(observe(stored, clusterOf(t, stored), upgrade.Record{}), request, version.Version)
	if len(plan.Refusals) > 0 || len(plan.Steps) != 13 {
		t.Fatalf("%+v", plan)
	}
	for _, step := range plan.Steps {
		if step.Versions == nil {
			continue
		}
		text, err := withVersions(stored, *step.Versions).Stored().Marshal()
		must(t, err)
		stored, err = config.Parse("", text)
		must(t, err)
		wanted, err := config.Options{Running: stored}.Parse("", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+file))
		must(t, err)
		p := &Plan{config: wanted, upgrade: upgrade.Record{State: step.State}}
		p.keepUpgrade(Running{Cluster: stored})
		if len(p.Refusals) > 0 || !reflect.DeepEqual(clusterOf(t, p.config), clusterOf(t, stored)) {
			t.Fatalf("at %q, apply would change the workloads: %v", step.Title, p.Refusals)
		}
		if step.State.Move != nil {
			p = &Plan{config: wanted.WithVersion(config.ComponentScheduler, "v1.36.0", ""), upgrade: p.upgrade}
			p.keepUpgrade(Running{Cluster: stored})
			expect(t, p.Refusals, "during an upgrade")
		}
	}
	text, err := stored.Marshal()
	must(t, err)
	expect(t, string(text), "kubernetesVersion: v1.37.2", "3.7.1-0", "v1.14.6", "--v=2", "!v1.36", "!emulated", "!kube-proxy")
}

func TestAnOldCheckpointCounts(t *testing.T) {
	cfg := parse(t, "kubernetesVersion: v1.36.3")
	cluster := clusterOf(t, cfg)
	cluster.Answers = map[string]status.Answer{"n1": {Report: inspect.Report{
		Components: []inspect.Component{{Name: component.APIServer, Ledger: baton.Ledger{Proven: "abc"}}},
	}}}
	refusals := func() []string {
		return upgrade.ToVersions(observe(cfg, cluster, upgrade.Record{}), upgrade.Request{To: "v1.37.2"}, version.Version).Refusals
	}
	expect(t, refusals(), "an unknown version in a checkpoint on n1")
	cluster.Pods = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{checkpoint.ComponentLabel: "kube-apiserver", checkpoint.RevisionLabel: "abc"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "kube-apiserver", Image: "registry.k8s.io/kube-apiserver:v1.34.4"}}},
	}}
	expect(t, refusals(), "kube-apiserver v1.34.4 in a checkpoint on n1")
}

func TestEachComponentKeepsItsBuild(t *testing.T) {
	cfg := parse(t, "components: {keelson-proxy: {image: example.com/keelson}}")
	objects, err := objectsDuring(cfg, upgrade.Rebuild{From: "b1", Told: map[string]string{"checkpointer": "b2"}})
	must(t, err)
	want := map[string][]string{
		"checkpointer": {"keelson:b2", "bin/b2"}, "keelson-proxy": {"example.com/keelson:b1", "bin/b1"}, "etcd": {"bin/b1"}, "kube-flannel": {"keelson:b1"},
	}
	for _, o := range objects {
		if o.isWorkload() {
			expect(t, o.Unstructured.Object, want[o.GetName()]...)
		}
	}
}

func TestACourierAvoidsAnImageThatMayBeHalfDelivered(t *testing.T) {
	const earlier = version.Repository + ":b0"
	node := &corev1.Node{Status: corev1.NodeStatus{Images: []corev1.ContainerImage{{Names: []string{version.Image()}}, {Names: []string{earlier}}}}}
	checkpointer := func(image string) corev1.Pod {
		return corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "checkpointer", Image: image}}}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	}
	for i, test := range []struct {
		pods []corev1.Pod
		want string
	}{
		{nil, earlier},
		{[]corev1.Pod{checkpointer(earlier)}, earlier},
		{[]corev1.Pod{checkpointer(earlier), checkpointer(version.Image())}, version.Image()},
	} {
		if got := addressOf(status.Cluster{Pods: test.pods}, node, "other").Image; got != test.want {
			t.Errorf("row %d: %s", i, got)
		}
	}
}
