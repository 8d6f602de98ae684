package change

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

// withDown returns a cluster of two masters and a worker, in which one node is down.
func withDown(down string) status.Cluster {
	cluster := status.Cluster{Answers: map[string]status.Answer{down: {Err: errors.New("no route to host")}}}
	for _, name := range []string{"m1", "m2", "w1"} {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if name != "w1" {
			node.Labels = map[string]string{roster.ControlPlane.Label(): ""}
		}
		if name == down {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		}
		cluster.Nodes = append(cluster.Nodes, node)
	}
	return cluster
}

func TestANodeThatHaltsARolloutIsNamed(t *testing.T) {
	all := config.ComponentNames()
	expect(t, heldUp(withDown("w1"), all), "of checkpointer, keelson-proxy, kube-proxy, kube-flannel;", "node remove w1", "!m1")
	expect(t, heldUp(withDown("m2"), all), "of etcd, kube-apiserver", "!keelson-controller", "!coredns")
	expect(t, append(heldUp(withDown("w1"), []string{config.ComponentEtcd}), heldUp(withDown(""), all)...), "[]")
}

func TestEveryMasterIsTaintedAndEveryLivingKubeletSet(t *testing.T) {
	p := &Plan{config: parse(t, "controlPlane: {schedulable: false}\nkubelet: {maxPods: 7}")}
	p.planNodes(withDown("m2"), Running{Cluster: parse(t, "")})
	if !slices.Equal(p.taints, []string{"m1", "m2"}) || !slices.Equal(p.kubelets, []string{"m1", "w1"}) {
		t.Errorf("it taints %v, and sets the kubelets of %v", p.taints, p.kubelets)
	}
}

func TestADeletedControllerIsRestoredAtTheClustersBuild(t *testing.T) {
	objects, err := objectsOf(parse(t, ""), "v0.0.1")
	must(t, err)
	o := objects[slices.IndexFunc(objects, func(o object) bool { return o.String() == "DaemonSet kube-system/keelson-controller" })]
	p := &Plan{}
	p.add(o, rehearsal{stored: o.Unstructured, afterWanted: o.Unstructured}, false)
	if len(p.writes) != 1 || !slices.Equal(p.follow, []string{config.ComponentController}) {
		t.Errorf("%+v", p)
	}
	expect(t, p.Changes, "create", "localhost/keelson:v0.0.1")
}
