package nodeops

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

var (
	nodes      = corev1.SchemeGroupVersion.WithResource("nodes")
	pods       = corev1.SchemeGroupVersion.WithResource("pods")
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
)

// world is a cluster of the masters n1, n2… and one worker. Each time it is observed, its controller takes one step.
type world struct {
	*Operator
	t       *testing.T
	client  *fake.Clientset
	members []etcd.Member
	dead    []string
	// wiping counts the answers that a released master gives before its keys are gone.
	wiping map[string]int
	// budget counts the evictions that are refused before one is allowed.
	budget int
	// printed holds the lines shown outside a step.
	printed []string
}

func newWorld(t *testing.T, masters int, dead ...string) *world {
	w := &world{t: t, client: fake.NewSimpleClientset(), dead: dead, wiping: map[string]int{}}
	w.Operator = &Operator{api: w, progress: w, reports: w.answer, pace: time.Millisecond, patience: time.Minute}
	var servers []roster.Server
	for i := range masters + 1 {
		name, address := fmt.Sprintf("n%d", i+1), netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)})
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if !slices.Contains(dead, name) {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		if id := uint64(i + 1); i < masters {
			node.Labels, w.wiping[name] = map[string]string{roster.ControlPlane.Label(): ""}, 3
			w.members = append(w.members, etcd.Member{ID: id, Name: name, Address: address, Healthy: !slices.Contains(dead, name)})
			servers = append(servers, roster.Server{
				Name: name, Address: address, Key: []byte(name), Roles: []roster.Role{roster.ControlPlane}, Member: &roster.Member{ID: id, Voter: true},
			})
		}
		record, err := admission.Record{Name: name, Key: []byte(name), Address: address}.Encode()
		w.must(err, w.client.Tracker().Add(node), w.client.Tracker().Add(record))
	}
	listed, err := roster.Encode(servers)
	w.must(err, w.client.Tracker().Add(listed), w.client.Tracker().Add(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: component.Namespace, Name: "controller", Labels: map[string]string{component.Label: string(component.Controller)}},
		Spec:       corev1.PodSpec{NodeName: "elsewhere"},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}))
	w.client.PrependReactor("create", "pods", w.evictPod)
	w.client.PrependReactor("list", "pods", w.listPods)
	return w
}

func (w *world) must(errs ...error) {
	w.t.Helper()
	if err := errors.Join(errs...); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) addPod(name, node string, controlled bool) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{NodeName: node}}
	if controlled {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
	}
	w.must(w.client.Tracker().Add(pod))
}

func (w *world) hasPod(name string) bool {
	_, err := w.client.Tracker().Get(pods, "default", name)
	return err == nil
}

// listPods honours the selector by node, which the fake does not.
func (w *world) listPods(action clienttesting.Action) (bool, runtime.Object, error) {
	list, err := w.client.Tracker().List(pods, corev1.SchemeGroupVersion.WithKind("Pod"), action.GetNamespace())
	if node, found := action.(clienttesting.ListAction).GetListRestrictions().Fields.RequiresExactMatch("spec.nodeName"); found && err == nil {
		list.(*corev1.PodList).Items = slices.DeleteFunc(list.(*corev1.PodList).Items, func(p corev1.Pod) bool { return p.Spec.NodeName != node })
	}
	return true, list, err
}

func (w *world) evictPod(action clienttesting.Action) (bool, runtime.Object, error) {
	if w.budget--; w.budget >= 0 {
		refusal := apierrors.NewTooManyRequests("Cannot evict pod", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "web needs 2 healthy pods"}}
		return true, nil, refusal
	}
	return true, nil, w.client.Tracker().Delete(pods, action.GetNamespace(), action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction).Name)
}

func (w *world) answer(_ context.Context, _ kube.Server, c status.Cluster, names []string) map[string]status.Answer {
	c.Answers = map[string]status.Answer{}
	for _, name := range names {
		report := inspect.Report{Node: name, Worker: roster.Find(c.Servers, name) == nil}
		if !report.Worker {
			holder := inspect.Contender{Running: true, Contender: baton.Contender{Role: baton.Parent, Phase: baton.Ready}}
			report.Members, report.Components = slices.Clone(w.members), []inspect.Component{{Name: component.APIServer, Contenders: []inspect.Contender{holder}}}
		} else if w.wiping[name] > 0 {
			w.wiping[name]--
			report.Remnants = []string{"the cluster's keys"}
		}
		c.Answers[name] = status.Answer{Report: report}
		if slices.Contains(w.dead, name) {
			c.Answers[name] = status.Answer{Err: errors.New("no route to host")}
		}
	}
	switch step, _ := membership.Next(c.Membership()); step.Action {
	case membership.WriteRoster:
		listed, err := roster.Encode(step.Servers)
		w.must(err, w.client.Tracker().Update(configMaps, listed, component.Namespace))
	case membership.RemoveMember:
		w.members = slices.DeleteFunc(w.members, func(m etcd.Member) bool { return m.ID == step.Member })
	case membership.DeleteNode:
		w.must(w.client.Tracker().Delete(nodes, "", step.Node))
	case membership.DeleteRecord:
		w.must(w.client.Tracker().Delete(configMaps, admission.RecordNamespace, step.Node))
	default:
	}
	return c.Answers
}

// writes returns the changes that the operator has asked of the API.
func (w *world) writes() (writes []string) {
	for _, action := range w.client.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" {
			writes = append(writes, verb+" "+action.GetResource().Resource)
		}
	}
	return writes
}

func (w *world) Do(ctx context.Context, request func(context.Context, kube.Server) error) error {
	return request(ctx, w.Current())
}

func (w *world) Current() kube.Server { return kube.Server{Interface: w.client} }
func (*world) Learn([]string)         {}
func (*world) Begin(int, int, string) {}
func (*world) Detail(string)          {}
func (*world) End(error)              {}

func (*world) Own() string        { return "https://192.0.2.11:6443" }
func (w *world) Note(text string) { w.printed = append(w.printed, text) }
