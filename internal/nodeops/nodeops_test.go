package nodeops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

type operation func(*Operator, context.Context, string) (*Plan, error)

func promote(o *Operator, ctx context.Context, name string) (*Plan, error) {
	return o.Promote(ctx, name, roster.ControlPlane)
}

func (w *world) operate(plan operation, name string, timeout time.Duration) (*Plan, error) {
	w.t.Helper()
	p, err := plan(w.Operator, w.t.Context(), name)
	w.must(err)
	if writes := w.writes(); len(writes) > 0 {
		w.t.Fatalf("planning did %q", writes)
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), timeout)
	defer cancel()
	return p, w.Run(ctx, p)
}

func TestRefusalsChangeNothing(t *testing.T) {
	uncontrolled, unadmitted := newWorld(t, 3), newWorld(t, 1)
	uncontrolled.must(uncontrolled.client.Tracker().Delete(pods, component.Namespace, "controller"))
	unadmitted.must(unadmitted.client.Tracker().Delete(configMaps, admission.RecordNamespace, "n2"))
	ejecting := newWorld(t, 3)
	ejecting.must(ejecting.client.Tracker().Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: component.Namespace, Name: status.EjectConfigMap}}))
	for _, test := range []struct {
		world      *world
		plan       operation
		node, want string
	}{
		{newWorld(t, 1), (*Operator).Demote, "n1", "cannot demote n1: it has etcd's only voter"},
		{newWorld(t, 3, "n3"), (*Operator).Remove, "n2", "cannot remove n2: etcd would have 1 healthy voter of 2\n  n3 does not answer"},
		{newWorld(t, 3), (*Operator).Remove, "n9", "no such node; it has n1, n2, n3, n4"},
		{newWorld(t, 1), (*Operator).Remove, "n9", "bootstrap token create"},
		{newWorld(t, 3, "n3"), promote, "n4", "cannot promote n4: etcd has 2 healthy voters of 3"},
		{newWorld(t, 1, "n2"), promote, "n2", "does not answer"},
		{unadmitted, promote, "n2", "no pinned key"},
		{uncontrolled, (*Operator).Demote, "n2", "no pod of keelson-controller is ready"},
		{ejecting, promote, "n4", "cannot promote n4: the cluster is being ejected"},
		{ejecting, (*Operator).Demote, "n2", "cannot demote n2: the cluster is being ejected"},
	} {
		_, err := test.plan(test.world.Operator, t.Context(), test.node)
		if _, refused := errors.AsType[*Refusal](err); !refused || !strings.Contains(err.Error(), test.want) || len(test.world.writes()) > 0 {
			t.Errorf("want the refusal %q, got %v after %q", test.want, err, test.world.writes())
		}
	}
}

func TestDemoteWaitsForTheWipeOnlyOnALivingNode(t *testing.T) {
	for _, dead := range [][]string{nil, {"n2"}} {
		w := newWorld(t, 3, dead...)
		p, err := w.operate((*Operator).Demote, "n2", time.Minute)
		warned := strings.Contains(strings.Join(p.Notes, "\n"), "still on its disk")
		if err != nil || p.Question == "" || len(w.members) != 2 || warned != (dead != nil) || dead == nil && w.wiping["n2"] > 0 {
			t.Errorf("dead %v: %v, members %+v, notes %q, %d answers before the wipe", dead, err, w.members, p.Notes, w.wiping["n2"])
		}
	}
}

func TestRemove(t *testing.T) {
	for _, test := range []struct {
		dead   []string
		writes []string
	}{
		{nil, []string{"patch nodes", "create pods", "patch nodes", "patch configmaps"}},
		{[]string{"n1"}, []string{"patch configmaps", "delete pods"}},
	} {
		w := newWorld(t, 3, test.dead...)
		w.addPod("web", "n1", true)
		w.addPod("other", "n2", true)
		_, err := w.operate((*Operator).Remove, "n1", time.Minute)
		if err != nil || !slices.Equal(w.writes(), test.writes) || len(w.members) != 2 || w.hasPod("web") || !w.hasPod("other") {
			t.Errorf("dead %v: %v after %q, members %+v", test.dead, err, w.writes(), w.members)
		}
		if c, err := w.observe(t.Context(), "n1"); err != nil || knows(c, "n1") {
			t.Errorf("dead %v: the name is not free: %v", test.dead, err)
		}
	}
}

func TestRemoveNodeWithNoRecord(t *testing.T) {
	w := newWorld(t, 1, "n2")
	w.must(w.client.Tracker().Delete(configMaps, admission.RecordNamespace, "n2"))
	if _, err := w.operate((*Operator).Remove, "n2", time.Minute); err != nil {
		t.Fatal(err)
	}
	if _, err := w.client.Tracker().Get(nodes, "", "n2"); err == nil {
		t.Error("the Node is still there")
	}
}

func TestDrainWaitsForABudget(t *testing.T) {
	w := newWorld(t, 1)
	w.addPod("web", "n2", true)
	w.budget = 3
	if p, err := w.operate((*Operator).Drain, "n2", time.Minute); err != nil || p.Question != "" || w.hasPod("web") {
		t.Errorf("got %v, and the question %q", err, p.Question)
	}

	w = newWorld(t, 1)
	w.addPod("web", "n2", false)
	w.budget = 1 << 30
	p, err := w.operate((*Operator).Drain, "n2", time.Second)
	if err == nil || !strings.Contains(err.Error(), "web needs 2 healthy pods") || !w.hasPod("web") || !strings.Contains(p.Question, "default/web") {
		t.Errorf("got %v, and the question %q", err, p.Question)
	}
	for _, cordoned := range []bool{true, false} {
		node, err := w.client.Tracker().Get(nodes, "", "n2")
		if err != nil || node.(*corev1.Node).Spec.Unschedulable != cordoned {
			t.Errorf("want cordoned %t: %v", cordoned, err)
		}
		w.client.ClearActions()
		_, err = w.operate((*Operator).Uncordon, "n2", time.Minute)
		w.must(err)
	}
}

func TestPromotionThatDoesNotFinishSaysHowToCallItOff(t *testing.T) {
	w := newWorld(t, 1)
	_, err := w.operate(promote, "n2", time.Second)
	node, getErr := w.client.CoreV1().Nodes().Get(t.Context(), "n2", metav1.GetOptions{})
	if err == nil || !strings.Contains(err.Error(), "bootstrap node demote n2") || getErr != nil || len(roster.RolesOf(node)) != 1 {
		t.Errorf("got %v, and the labels %v", err, node.Labels)
	}
}

func TestSafeToStop(t *testing.T) {
	for _, test := range []struct {
		world *world
		node  string
		safe  bool
	}{
		{newWorld(t, 1), "n1", false}, {newWorld(t, 1), "n2", true}, {newWorld(t, 2), "n1", false},
		{newWorld(t, 3), "n1", true}, {newWorld(t, 3, "n3"), "n1", false}, {newWorld(t, 3, "n3"), "n3", true},
	} {
		if got, err := test.world.SafeToStop(t.Context(), test.node); err != nil || got.Safe != test.safe || (got.Reason == "") != test.safe {
			t.Errorf("%d masters, dead %v: %+v, %v", len(test.world.members), test.world.dead, got, err)
		}
	}
}

func TestPlanningPrintsEachReasonForWaitingOnce(t *testing.T) {
	w := newWorld(t, 3)
	w.must(w.client.Tracker().Delete(pods, component.Namespace, "controller"))
	for port := range 3 {
		w.waitingForAPI(fmt.Errorf("from port %d: %w", port, errors.New("connection reset")))
	}
	if _, err := w.Demote(t.Context(), "n2"); err == nil || len(w.printed) != 2 || !strings.Contains(w.printed[1], "keelson-controller") {
		t.Errorf("got %v, after %q", err, w.printed)
	}
}

func TestLosingTheKubeconfigsServerIsNoted(t *testing.T) {
	for _, plan := range []operation{(*Operator).Demote, (*Operator).Remove} {
		for name, want := range map[string]bool{"n1": true, "n2": false, "n4": false} {
			w := newWorld(t, 3)
			p, err := plan(w.Operator, t.Context(), name)
			w.must(err)
			if strings.Contains(strings.Join(p.Notes, "\n"), "bootstrap kubeconfig") != want {
				t.Errorf("%s: %q", name, p.Notes)
			}
		}
	}
}

func TestRefusalAfterADrainSaysHowToUncordon(t *testing.T) {
	w := newWorld(t, 3)
	p, err := w.Remove(t.Context(), "n2")
	w.must(err)
	w.dead, w.members[2].Healthy = []string{"n3"}, false
	err = w.Run(t.Context(), p)
	if _, refused := errors.AsType[*Refusal](err); !refused || !strings.Contains(err.Error(), "bootstrap node uncordon n2") {
		t.Errorf("got %v", err)
	}
}

func TestCallingOffADemotionRestoresTheSameRoles(t *testing.T) {
	w := newWorld(t, 1)
	c, err := w.observe(t.Context(), "n1")
	w.must(err)
	for want, roles := range map[string][]roster.Role{
		"bootstrap node promote n1":             {roster.ControlPlane},
		"bootstrap node promote n1 --role api":  {roster.APIServer},
		"bootstrap node promote n1 --role etcd": {roster.Etcd},
		"kubectl label node n1 node-role.kubernetes.io/api-server= node-role.kubernetes.io/etcd=": {roster.APIServer, roster.Etcd},
	} {
		c.Servers[0].Roles = roles
		if got := restoration(c, "n1"); got != want {
			t.Errorf("%v: got %s", roles, got)
		}
	}
}
