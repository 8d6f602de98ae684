package status_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

// master is a healthy one-master cluster whose API server the tests then spoil.
type master struct {
	status.Cluster
	report inspect.Report
	api    *inspect.Component
}

const api = 3 // the API server's place on the boot path

func healthy() *master {
	m := &master{report: inspect.Report{Version: inspect.FormatVersion, Node: "n1", Members: []etcd.Member{{ID: 1, Name: "n1", Healthy: true}}}}
	m.Nodes = []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{roster.ControlPlane.Label(): ""}}}}
	m.Servers = []roster.Server{{Name: "n1", Roles: []roster.Role{roster.ControlPlane}, Member: &roster.Member{ID: 1, Voter: true}}}
	for _, name := range component.BootPath() {
		object := metav1.ObjectMeta{Name: string(name), Namespace: component.Namespace, Labels: labels(name, "good")}
		m.DaemonSets = append(m.DaemonSets, appsv1.DaemonSet{ObjectMeta: object})
		m.History = append(m.History, template(name, "good", 1))
		m.Pods = append(m.Pods, corev1.Pod{ObjectMeta: object, Spec: corev1.PodSpec{NodeName: "n1"}})
		m.report.Components = append(m.report.Components, inspect.Component{
			Name: name, Template: "good", Ledger: baton.Ledger{Proven: "aaa"},
			Note: baton.Note{Pod: string(name), PodUID: "uid", Revision: "aaa"},
			Contenders: []inspect.Contender{
				{Running: true, Contender: baton.Contender{Role: baton.Parent, Key: "uid", Revision: "aaa", Phase: baton.Ready}},
				{Running: true, Contender: baton.Contender{Role: baton.Checkpoint, Key: "aaa", Revision: "aaa", Phase: baton.Announced}},
			},
		})
	}
	m.DaemonSets = append(m.DaemonSets, appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: string(component.Controller)}})
	m.Pods = append(m.Pods, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "controller", Labels: labels(component.Controller, "good")}, Spec: corev1.PodSpec{NodeName: "n1"},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	})
	m.api = &m.report.Components[api]
	return m
}

func labels(name component.Name, hash string) map[string]string {
	return map[string]string{component.Label: string(name), appsv1.ControllerRevisionHashLabelKey: hash}
}

func template(name component.Name, hash string, number int64) appsv1.ControllerRevision {
	return appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Labels: labels(name, hash)}, Revision: number,
		Data: runtime.RawExtension{Raw: []byte(`{"containers":"` + hash + `"}`)},
	}
}

func (m *master) checkpointServes() {
	m.api.Contenders[0].Phase, m.api.Contenders[1].Phase = baton.Announced, baton.Ready
}

// editTwice leaves a bad template as the previous one too, so that a plain undo would not help.
func (m *master) editTwice() {
	m.checkpointServes()
	m.History = append(m.History, template(component.APIServer, "bad", 2), template(component.APIServer, "worse", 3))
	m.Pods[api].Labels = labels(component.APIServer, "worse")
}

func (m *master) standDown() {
	m.checkpointServes()
	m.api.Note.Revision = "bbb"
	m.api.Ledger.Failure = &baton.Failure{Revision: "bbb", Pod: "uid", Reason: "exited with status 1", Log: []string{"Error: unknown flag: --oops", "Usage:"}}
}

func (m *master) judge() status.Status {
	if m.Answers == nil {
		m.Answers = map[string]status.Answer{"n1": {Report: m.report}}
	}
	return status.Of(m.Cluster)
}

func TestHealthyClusterAsJSON(t *testing.T) {
	data, err := json.Marshal(healthy().judge())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"healthy":true,"rebootSafe":true,"problems":[]`,
		`"etcd":{"members":[{"id":"1","name":"n1","learner":false,"healthy":true}],"tolerates":0}`,
		`"nodes":[{"name":"n1","roles":["control-plane"],"components":[`,
		`{"name":"etcd","servedBy":"daemonset","revision":"aaa","checkpoint":"aaa","ready":true}`,
	} {
		if !strings.Contains(string(data), want) {
			t.Errorf("want %s in %s", want, data)
		}
	}
}

func TestEachFaultIsNamedWithItsRemedy(t *testing.T) {
	const undo = "kubectl -n kube-system rollout undo daemonset/kube-apiserver --to-revision=1"
	for name, test := range map[string]struct {
		spoil           func(*master)
		message, remedy string
		unsafe          bool
	}{
		"stood down": {spoil: func(m *master) { m.editTwice(); m.standDown() }, message: `saying "Error: unknown flag: --oops"`, remedy: undo},
		"refused": {
			spoil:   func(m *master) { m.editTwice(); m.api.Note.Obstacle = "is refused: it changes --secure-port" },
			message: "--secure-port; checkpoint aaa serves", remedy: undo,
		},
		"missing image": {
			spoil: func(m *master) {
				m.editTwice()
				waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
				m.Pods[api].Status.ContainerStatuses = []corev1.ContainerStatus{{Image: "nowhere:1", State: waiting}}
			},
			message: "ErrImagePull with the image nowhere:1", remedy: undo,
		},
		"changed ConfigMap": {
			spoil: func(m *master) {
				m.standDown()
				m.api.Copies = []inspect.Copy{{Kind: checkpoint.ConfigMap, Name: "audit", Dir: "/copy", Changed: true}}
				source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "audit"}}
				m.DaemonSets[api].Spec.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
			},
			message: "ConfigMap audit has changed",
			remedy:  "kubectl -n kube-system create configmap audit --from-file=/copy --dry-run=client -o yaml | kubectl -n kube-system replace -f -",
		},
		"deleted DaemonSet": {
			spoil:   func(m *master) { m.checkpointServes(); m.DaemonSets = slices.Delete(m.DaemonSets, api, api+1) },
			message: "the DaemonSet does not exist", remedy: status.Reapply,
		},
		"removed label": {
			spoil:   func(m *master) { m.Nodes[0].Labels = nil },
			message: "was removed", remedy: "kubectl label node n1 node-role.kubernetes.io/control-plane=",
		},
		"cordoned":       {spoil: func(m *master) { m.Nodes[0].Spec.Unschedulable = true }, message: "cordoned", remedy: "kubectl uncordon n1"},
		"still on trial": {spoil: func(m *master) { m.api.Contenders[0].Revision = "bbb" }, message: "bbb is on trial"},
		"dead holder":    {spoil: func(m *master) { m.api.Contenders[0].Running = false }, message: "nobody serves"},
		"etcd alarm":     {spoil: func(m *master) { m.report.Members[0] = etcd.Member{ID: 1, Name: "n1", Problem: "NOSPACE"} }, message: "NOSPACE", remedy: "bootstrap etcd reclaim"},
		"hazard":         {spoil: func(m *master) { m.report.Hazards = []inspect.Hazard{{Message: "no image"}} }, message: "no image", unsafe: true},
		"deleted controller": {
			spoil:   func(m *master) { m.DaemonSets = m.DaemonSets[:len(m.DaemonSets)-1] },
			message: "no node can join", remedy: status.Reapply,
		},
		"unready controller": {spoil: func(m *master) { m.Pods[len(m.Pods)-1].Status.Conditions = nil }, message: "pod controller is not ready"},
		"silent node": {
			spoil:   func(m *master) { m.Answers = map[string]status.Answer{"n1": {Err: errors.New("timed out")}} },
			message: "unknown: timed out", remedy: "bootstrap status --local", unsafe: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := healthy()
			test.spoil(m)
			got := m.judge()
			if got.Healthy || got.RebootSafe == test.unsafe || len(got.Problems) != 1 {
				t.Fatalf("healthy %t, reboot-safe %t, problems %q", got.Healthy, got.RebootSafe, got.Problems)
			}
			if problem := got.Problems[0]; !strings.Contains(problem.Message, test.message) || problem.Remedy != test.remedy {
				t.Errorf("got %s\nwant %q and the remedy %q", problem, test.message, test.remedy)
			}
		})
	}
}

func TestAddOnsOnlyWarn(t *testing.T) {
	m := healthy()
	m.DaemonSets = append(m.DaemonSets, appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"}, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 1}})
	if got := m.judge(); !got.Healthy || len(got.Warnings) != 1 {
		t.Errorf("healthy %t, warnings %q", got.Healthy, got.Warnings)
	}
}

func TestNodeExplainsItselfWithNoAPI(t *testing.T) {
	m := healthy()
	m.api.Note = baton.Note{}
	m.api.Contenders = m.api.Contenders[1:]
	m.api.Contenders[0].Phase, m.api.Contenders[0].WaitingFor = baton.Waiting, "etcd: refused"
	got := status.OfNode(m.report)
	if got.Healthy || len(got.Problems) != 1 || got.Problems[0].Message != "nobody serves; the checkpoint waits for etcd: refused" {
		t.Errorf("healthy %t, problems %q", got.Healthy, got.Problems)
	}
}
