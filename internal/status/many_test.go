package status_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/turn"
)

// many returns a healthy cluster of the masters n1, n2…, and one worker after them. All reports share the member list.
func many(masters int) (*status.Cluster, []etcd.Member) {
	c := &status.Cluster{DaemonSets: healthy().DaemonSets, History: healthy().History, Answers: map[string]status.Answer{}}
	members := make([]etcd.Member, masters)
	for i := range masters + 1 {
		one, name := healthy(), fmt.Sprintf("n%d", i+1)
		one.Nodes[0].Name, one.report.Node = name, name
		one.Nodes[0].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		if i < masters {
			one.Servers[0].Name, one.Servers[0].Member.ID = name, uint64(i+1)
			members[i], one.report.Members = etcd.Member{ID: uint64(i + 1), Name: name, Healthy: true}, members
		} else {
			one.Nodes[0].Labels, one.Servers, one.Pods = nil, nil, one.Pods[:2]
			one.report.Worker, one.report.Components, one.report.Members = true, one.report.Components[:2], nil
		}
		for j := range one.Pods {
			one.Pods[j].Spec.NodeName = name
		}
		c.Nodes, c.Servers, c.Pods = append(c.Nodes, one.Nodes...), append(c.Servers, one.Servers...), append(c.Pods, one.Pods...)
		c.Answers[name] = status.Answer{Report: one.report}
	}
	return c, members
}

func editReport(c *status.Cluster, name string, edit func(*inspect.Report)) {
	answer := c.Answers[name]
	edit(&answer.Report)
	c.Answers[name] = answer
}

func TestSizes(t *testing.T) {
	for masters, tolerates := range map[int]int{1: 0, 2: 0, 3: 1, 4: 1, 5: 2} {
		c, _ := many(masters)
		got := status.Of(*c)
		if !got.Healthy || !got.RebootSafe || got.Etcd.Tolerates != tolerates || len(got.Warnings) != 1-masters%2 || len(got.Nodes[masters].Components) != 2 {
			t.Errorf("%d masters: %+v", masters, got)
		}
	}
}

func TestFaultsAmongManyNodes(t *testing.T) {
	const relabel = "kubectl label node n1 n3 node-role.kubernetes.io/control-plane="
	const again = "bootstrap node demote n2 --yes && bootstrap node promote n2"
	silent := status.Answer{Err: errors.New("no route to host")}
	for name, test := range map[string]struct {
		spoil func(*status.Cluster, []etcd.Member)
		// The message is that of the first problem, and the remedy that of every one.
		message, remedy string
	}{
		"wiped master whose Node is still ready": {
			spoil:   func(c *status.Cluster, members []etcd.Member) { c.Answers["n2"], members[1].Healthy = silent, false },
			message: "first choice is to bring it back", remedy: "bootstrap node remove n2 --yes && bootstrap token create --role control-plane --node n2",
		},
		"dead worker": {
			spoil:   func(c *status.Cluster, _ []etcd.Member) { c.Answers["n4"], c.Nodes[3].Status.Conditions = silent, nil },
			message: "no route to host", remedy: "bootstrap node remove n4 --yes && bootstrap token create --node n4",
		},
		"living master that cannot be asked": {
			spoil:   func(c *status.Cluster, _ []etcd.Member) { c.Answers["n2"] = silent },
			message: "its state is unknown", remedy: "bootstrap status --local",
		},
		"lost log": {
			spoil: func(c *status.Cluster, members []etcd.Member) {
				members[1].Healthy = false
				editReport(c, "n2", func(r *inspect.Report) {
					r.Members, r.EtcdError, r.Components[2].Contenders = nil, "refused", nil
					r.Hazards = []inspect.Hazard{{Component: component.Etcd, Message: "the log is gone", Remedy: again, Root: true}}
				})
			},
			message: "the log is gone", remedy: again,
		},
		"most labels removed": {
			spoil:   func(c *status.Cluster, _ []etcd.Member) { c.Nodes[0].Labels, c.Nodes[2].Labels = nil, nil },
			message: "was removed", remedy: relabel,
		},
		"a node's own complaint": {
			spoil: func(c *status.Cluster, _ []etcd.Member) {
				c.Nodes[1].Annotations = map[string]string{roster.ProgressAnnotation: `{"problem":"it has no keys; run: ` + again + `"}`}
			},
			message: "it has no keys", remedy: again,
		},
		"label on a node that was never admitted": {
			spoil: func(c *status.Cluster, _ []etcd.Member) {
				c.Nodes[3].Labels = map[string]string{roster.APIServer.Label(): ""}
			},
			message: "no pinned key", remedy: "bootstrap node remove n4",
		},
		"keys left on a worker": {
			spoil: func(c *status.Cluster, _ []etcd.Member) {
				editReport(c, "n4", func(r *inspect.Report) { r.Remnants = []string{"the cluster's keys"} })
			},
			message: "still has the cluster's keys",
		},
		"revision that failed elsewhere": {
			spoil: func(c *status.Cluster, _ []etcd.Member) {
				c.Turns.Failed = []turn.Turn{{Node: "n1", Component: component.APIServer, Revision: "bbb"}}
				editReport(c, "n2", func(r *inspect.Report) { r.Components[api].Note.Revision = "bbb" })
			},
			message: "bbb is not tried here, since it stood down on n1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, members := many(3)
			test.spoil(c, members)
			got := status.Of(*c)
			if got.Healthy || !strings.Contains(got.Problems[0].Message, test.message) ||
				slices.ContainsFunc(got.Problems, func(p status.Problem) bool { return p.Node != "" && p.Remedy != test.remedy }) {
				t.Errorf("got %q\nwant %q and the remedy %q", got.Problems, test.message, test.remedy)
			}
		})
	}
}

func TestMembersAreNotTakenFromOneThatIsCutOff(t *testing.T) {
	c, members := many(3)
	members[0].Healthy = false
	editReport(c, "n1", func(r *inspect.Report) { r.Members = []etcd.Member{{ID: 1, Name: "n1"}, {ID: 2, Name: "n2"}} })
	if got := c.Members(); !reflect.DeepEqual(got, members) {
		t.Errorf("got %+v", got)
	}
}

func TestPromotionIsUnfinishedUntilAllIsProven(t *testing.T) {
	for want, spoil := range map[string]func(*status.Cluster, []etcd.Member){
		"":                         func(*status.Cluster, []etcd.Member) {},
		"checkpoints to be proven": func(c *status.Cluster, _ []etcd.Member) { c.Servers[2].Phase = roster.Joining },
		"member":                   func(_ *status.Cluster, members []etcd.Member) { members[2].Learner = true },
		"on trial": func(c *status.Cluster, _ []etcd.Member) {
			editReport(c, "n3", func(r *inspect.Report) { r.Components[api].Ledger.Proven = "" })
		},
		"does not run kube-scheduler": func(c *status.Cluster, _ []etcd.Member) {
			editReport(c, "n3", func(r *inspect.Report) { r.Components = r.Components[:5] })
		},
	} {
		c, members := many(3)
		spoil(c, members)
		if got := c.Unfinished("n3"); (got == nil) != (want == "") || got != nil && !strings.Contains(got.Message, want) {
			t.Errorf("want %q, got %v", want, got)
		}
	}
}

func TestRemovalIsNeverAdvisedWithoutItsCaveat(t *testing.T) {
	c, members := many(3)
	c.Answers["n2"], members[1].Healthy = status.Answer{Err: errors.New("no route to host")}, false
	for _, problem := range append(status.Of(*c).Problems, *c.Unfinished("n2")) {
		if strings.Contains(problem.Remedy, "node remove") && !strings.Contains(problem.Message, "only if it is dead") {
			t.Errorf("no caveat in: %s", problem)
		}
	}
}

func TestOnlyNoScheduleCountsAsTheMastersTaint(t *testing.T) {
	c, _ := many(1)
	for effect, want := range map[corev1.TaintEffect]bool{corev1.TaintEffectNoSchedule: true, corev1.TaintEffectPreferNoSchedule: false} {
		c.Nodes[0].Spec.Taints = []corev1.Taint{{Key: roster.ControlPlane.Label(), Effect: effect}}
		if got := c.Membership().Nodes[0].Tainted; got != want {
			t.Errorf("%s: tainted is %t", effect, got)
		}
	}
}
