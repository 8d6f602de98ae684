package controller

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corev1listers "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

// paperEtcd is a member list whose members are all well.
type paperEtcd struct {
	members []etcd.Member
	refusal error
}

func (e *paperEtcd) Survey(context.Context, []string) ([]etcd.Member, error) { return e.members, nil }

func (e *paperEtcd) AddLearner(_ context.Context, peer netip.AddrPort) error {
	if e.refusal == nil {
		e.members = append(e.members, etcd.Member{ID: uint64(len(e.members) + 1), Address: peer.Addr(), Learner: true, Healthy: true})
	}
	return e.refusal
}

func (e *paperEtcd) each(change func(*etcd.Member)) error {
	for i := range e.members {
		change(&e.members[i])
	}
	return nil
}

func (e *paperEtcd) Promote(_ context.Context, id uint64) error {
	return e.each(func(m *etcd.Member) { m.Learner = m.Learner && m.ID != id })
}

func (e *paperEtcd) MoveLeader(_ context.Context, to uint64) error {
	return e.each(func(m *etcd.Member) { m.Leader = m.ID == to })
}

func (e *paperEtcd) Readdress(_ context.Context, id uint64, peer netip.AddrPort) error {
	return e.each(func(m *etcd.Member) {
		if m.ID == id {
			m.Address = peer.Addr()
		}
	})
}

func (e *paperEtcd) Remove(_ context.Context, id uint64) error {
	e.members = slices.DeleteFunc(e.members, func(m etcd.Member) bool { return m.ID == id })
	return nil
}

// household is a steward over the master n1, and n2, which a master's token has admitted. There is no roster yet.
type household struct {
	*steward
	t      *testing.T
	client *fake.Clientset
	paper  *paperEtcd
	clock  time.Time
}

func newHousehold(t *testing.T) *household {
	h := &household{t: t, client: fake.NewSimpleClientset(), paper: &paperEtcd{}, clock: time.Now()}
	version := 0
	h.client.PrependReactor("*", "configmaps", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if write, isWrite := action.(clienttesting.CreateAction); isWrite {
			version++
			write.GetObject().(*corev1.ConfigMap).ResourceVersion = fmt.Sprint(version)
		}
		return false, nil, nil
	})
	for i, pending := range []roster.Role{"", roster.ControlPlane} {
		name, address := fmt.Sprint("n", i+1), netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if i == 0 {
			node.Labels = map[string]string{roster.MasterLabel: ""}
			h.paper.members = []etcd.Member{{ID: 1, Name: name, Address: address, Healthy: true, Leader: true}}
		}
		sure(h.client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}))
		record := sure(admission.Record{Name: name, Key: []byte(name), Address: address, Pending: pending}.Encode())
		sure(h.client.CoreV1().ConfigMaps(record.Namespace).Create(t.Context(), record, metav1.CreateOptions{}))
	}
	h.steward = Members{Client: h.client, Info: func() (admission.Info, bool) { return admission.Info{TaintedMasters: true}, true }}.steward()
	h.etcd, h.now = h.paper, func() time.Time { return h.clock }
	h.servesAPI = func(context.Context, netip.Addr) bool { return true }
	h.seal = func(key []byte) ([]byte, error) { return append([]byte("sealed to "), key...), nil }
	return h
}

// run makes a pass each second, with fresh caches.
func (h *household) run(seconds int) (pause time.Duration) {
	for range seconds {
		nodes, records := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		for _, node := range sure(h.client.CoreV1().Nodes().List(h.t.Context(), metav1.ListOptions{})).Items {
			_ = nodes.Add(&node)
		}
		for _, record := range h.records() {
			_ = records.Add(&record)
		}
		h.Nodes, h.Records = corev1listers.NewNodeLister(nodes), corev1listers.NewConfigMapLister(records).ConfigMaps(admission.RecordNamespace)
		h.clock = h.clock.Add(time.Second)
		pause = h.pass(h.t.Context())
	}
	return pause
}

func (h *household) records() []corev1.ConfigMap {
	return sure(h.client.CoreV1().ConfigMaps(admission.RecordNamespace).List(h.t.Context(), metav1.ListOptions{})).Items
}

func (h *household) stored() *corev1.ConfigMap {
	return sure(h.client.CoreV1().ConfigMaps(component.Namespace).Get(h.t.Context(), roster.ConfigMapName, metav1.GetOptions{}))
}

func (h *household) server(name string) *roster.Server {
	return roster.Find(sure(roster.Decode(h.stored())), name)
}

func (h *household) update(configMap *corev1.ConfigMap) {
	sure(h.client.CoreV1().ConfigMaps(configMap.Namespace).Update(h.t.Context(), configMap, metav1.UpdateOptions{}))
}

func (h *household) edit(name string, change func(*corev1.Node)) *corev1.Node {
	node := sure(h.client.CoreV1().Nodes().Get(h.t.Context(), name, metav1.GetOptions{}))
	change(node)
	return sure(h.client.CoreV1().Nodes().Update(h.t.Context(), node, metav1.UpdateOptions{}))
}

func (h *household) events() []corev1.Event {
	return sure(h.client.CoreV1().Events(metav1.NamespaceDefault).List(h.t.Context(), metav1.ListOptions{})).Items
}

func acknowledge(node *corev1.Node) {
	node.Annotations = map[string]string{roster.ProgressAnnotation: `{"member":"2","boots":true}`}
}

func TestASecondMasterReplacesTheFirst(t *testing.T) {
	h := newHousehold(t)
	if pause, n2 := h.run(15), h.server("n2"); pause != busyPause || string(n2.Sealed) != "sealed to n2" || n2.Member == nil || n2.Member.Voter {
		t.Fatalf("before its acknowledgement n2 is %+v, and the pause is %s", n2, pause)
	}
	if node := h.edit("n2", acknowledge); !slices.ContainsFunc(node.Spec.Taints, roster.IsMasterTaint) {
		t.Error("n2 is not tainted")
	}
	if h.run(5); h.server("n2").Phase != roster.Serving || h.server("n2").Sealed != nil || h.paper.members[1].Learner {
		t.Fatalf("n2 is %+v", h.server("n2"))
	}
	h.client.ClearActions()
	if pause := h.run(5); pause != idlePause || len(writesTo(h.client)) > 0 {
		t.Errorf("when idle it pauses for %s, and writes %v", pause, writesTo(h.client))
	}

	first := h.records()[0]
	first.Annotations = map[string]string{admission.RemoveAnnotation: "true"}
	h.update(&first)
	h.run(15)
	nodes := sure(h.client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items
	if members := h.paper.members; h.server("n1") != nil || len(nodes) != 1 || len(h.records()) != 1 || len(members) != 1 || !members[0].Leader {
		t.Errorf("n1 is listed as %+v, with %d Nodes, %d records and the members %+v", h.server("n1"), len(nodes), len(h.records()), members)
	}
	if events := h.events(); len(events) > 0 {
		t.Errorf("it warned: %s", events[0].Message)
	}
}

func TestWhatLastsBecomesOneEvent(t *testing.T) {
	h := newHousehold(t)
	h.paper.refusal = errors.New("unhealthy cluster")
	if h.run(20); len(h.events()) > 0 {
		t.Fatalf("it warned early: %s", h.events()[0].Message)
	}
	h.edit("n1", func(node *corev1.Node) { node.Labels = nil })
	h.client.ClearActions()
	h.run(100)
	var got []string
	for _, event := range h.events() {
		got = append(got, event.InvolvedObject.Name+" "+event.Reason+" "+event.Message)
	}
	slices.Sort(got)
	if len(writesTo(h.client)) != 2 || len(got) != 2 || !strings.HasPrefix(got[0], "n1 RoleRefused cannot demote n1") ||
		!strings.HasPrefix(got[1], "n2 RoleStalled") || !strings.Contains(got[1], "unhealthy cluster") {
		t.Errorf("the writes are %v, and the Events %q", writesTo(h.client), got)
	}
}

func TestAStepThatWasOvertakenIsNotTaken(t *testing.T) {
	for name, overtake := range map[string]func(*household){
		"roster": func(h *household) { h.update(h.stored()) },
		"record": func(h *household) { h.update(&h.records()[1]) },
		"labels": func(h *household) { h.edit("n2", func(node *corev1.Node) { node.Labels = nil }) },
	} {
		h := newHousehold(t)
		h.run(15)
		seen := sure(h.observe(t.Context(), admission.Info{}))
		overtake(h)
		err := h.take(t.Context(), seen, membership.Step{Action: membership.RemoveMember, Node: "n2", Member: 2})
		if !errors.Is(err, errOutdated) || len(h.paper.members) != 2 {
			t.Errorf("after a change of the %s: %v, with the members %+v", name, err, h.paper.members)
		}
	}
}

func TestADamagedRosterIsMadeAgainButNotALaterBuilds(t *testing.T) {
	for content, kept := range map[string]bool{"{": false, `{"version":2}`: true} {
		h := newHousehold(t)
		h.run(15)
		stored := h.stored()
		stored.Data["servers.json"] = content
		h.update(stored)
		if h.run(5); (h.stored().Data["servers.json"] == content) != kept || !kept && h.server("n2").Member.ID != 2 {
			t.Errorf("%s became %v", content, h.stored().Data)
		}
	}
}

func (*paperEtcd) Prime(context.Context) error { return nil }
