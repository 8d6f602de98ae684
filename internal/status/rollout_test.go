package status

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
)

func TestRolloutBlamesOnlyThePresentTemplate(t *testing.T) {
	const name = string(component.Proxy)
	labelled := func(hash string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: component.Namespace, Name: name, UID: "pod",
			Labels: map[string]string{component.Label: name, appsv1.ControllerRevisionHashLabelKey: hash},
		}
	}
	stoodDown := baton.Ledger{Proven: "a", Trial: "b", Failure: &baton.Failure{Revision: "b", Pod: "pod", Reason: "exited"}}
	for story, row := range map[string]struct {
		template, noted string
		ledger          baton.Ledger
		done, failed    bool
	}{
		"proven":                        {"new", "pod", baton.Ledger{Proven: "b"}, true, false},
		"on trial":                      {"new", "pod", baton.Ledger{Proven: "a", Trial: "b"}, false, false},
		"stood down":                    {"new", "pod", stoodDown, false, true},
		"an earlier template failed":    {"old", "pod", stoodDown, false, false},
		"an earlier template is proven": {"old", "pod", baton.Ledger{Proven: "b"}, false, false},
		"the note is of an earlier pod": {"new", "gone", baton.Ledger{Proven: "b"}, false, false},
	} {
		rollout := Cluster{
			Nodes:      []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}},
			DaemonSets: []appsv1.DaemonSet{{ObjectMeta: labelled("")}},
			History:    []appsv1.ControllerRevision{{ObjectMeta: labelled("new")}},
			Pods:       []corev1.Pod{{ObjectMeta: labelled(row.template), Spec: corev1.PodSpec{NodeName: "n1"}}},
			Answers: map[string]Answer{"n1": {Report: inspect.Report{Components: []inspect.Component{{
				Name: component.Proxy, Ledger: row.ledger, Note: baton.Note{Pod: name, PodUID: row.noted, Revision: "b"},
				Contenders: []inspect.Contender{{Running: true, Contender: baton.Contender{Role: baton.Parent, Key: "pod", Revision: "b", Phase: baton.Ready}}},
			}}}}},
		}.Rollout([]string{name}, nil)
		if (rollout.Problem == nil) != row.done || rollout.Failed != row.failed {
			t.Errorf("%s: failed is %v, with %v", story, rollout.Failed, rollout.Problem)
		}
	}
}
