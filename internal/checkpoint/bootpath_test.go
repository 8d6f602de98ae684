package checkpoint_test

import (
	"bytes"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// renderedParents returns the pod of each boot-path DaemonSet of a cluster that has them all.
func renderedParents(t *testing.T) map[component.Name]*corev1.Pod {
	t.Helper()
	cluster, err := config.Parse("cluster.yaml", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\netcd: {events: true}\n"))
	if err != nil {
		t.Fatal(err)
	}
	files, err := render.Manifests(cluster)
	if err != nil {
		t.Fatal(err)
	}
	parents := map[component.Name]*corev1.Pod{}
	for _, file := range files {
		for document := range bytes.SplitSeq(file.Data, []byte("\n---\n")) {
			var daemonSet appsv1.DaemonSet
			if yaml.Unmarshal(document, &daemonSet) != nil || daemonSet.Kind != "DaemonSet" {
				continue
			}
			pod := checkpoint.TemplatePod(&daemonSet)
			if name, isParent := checkpoint.ComponentOf(pod); isParent {
				parents[name] = pod
			}
		}
	}
	if len(parents) != len(component.BootPath()) {
		t.Fatalf("found %d parents", len(parents))
	}
	return parents
}

// scheduled returns the pod as the DaemonSet controller, admission and the scheduler leave it for one node.
func scheduled(template *corev1.Pod, node string) *corev1.Pod {
	pod := template.DeepCopy()
	pod.Name, pod.Labels["controller-revision-hash"], pod.Status.HostIP = "pod-on-"+node, node, node
	spec, token := &pod.Spec, "kube-api-access-"+node
	spec.NodeName = node
	spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Values: []string{node}}}}},
	}}}
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: corev1.TaintNodeNotReady})
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: token})
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: token, MountPath: "/token"})
	return pod
}

func TestARevisionIsTheTemplateAndItsData(t *testing.T) {
	for name, template := range renderedParents(t) {
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: "settings", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}},
		}})
		main := &template.Spec.Containers[0]
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: "settings", MountPath: "/settings"})
		revision := func(node, data string, change func(*corev1.Container)) string {
			pod := scheduled(template, node)
			change(&pod.Spec.Containers[0])
			settings := &corev1.ConfigMap{Data: map[string]string{"key": data}}
			settings.ResourceVersion = node
			made, err := checkpoint.OfParent(name, pod, checkpoint.Sources{ConfigMaps: map[string]*corev1.ConfigMap{"settings": settings}})
			if err != nil || !checkpoint.IsRevision(made.Revision) {
				t.Fatalf("%s: revision %q, %v", name, made.Revision, err)
			}
			return made.Revision
		}
		same, more := func(*corev1.Container) {}, corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("7Gi")}
		first := revision("n1", "data", same)
		if other := revision("n2", "data", same); other != first {
			t.Errorf("%s is %s on one node and %s on another", name, first, other)
		}
		for what, other := range map[string]string{
			"data":     revision("n1", "other data", same),
			"image":    revision("n1", "data", func(c *corev1.Container) { c.Image += "-1" }),
			"requests": revision("n1", "data", func(c *corev1.Container) { c.Resources.Requests = more }),
			"limits":   revision("n1", "data", func(c *corev1.Container) { c.Resources.Limits = more }),
		} {
			if other == first {
				t.Errorf("%s keeps its revision with changed %s", name, what)
			}
		}
	}
}
