package status

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/roster"
)

// Rollout says how far components are from running their present templates.
type Rollout struct {
	// Problem is nil when the rollout is complete.
	Problem *Problem
	// Failed means that waiting will not cure the problem.
	Failed bool
}

// Rollout judges some components on every node that is up. It never blames a template for an earlier one's pod.
// stuck says, by UID, why pods that are still pending will stay so.
func (c Cluster) Rollout(components []string, stuck map[string]string) Rollout {
	c.known = true
	var all []Rollout
	for _, name := range components {
		if !component.Name(name).OnBootPath() {
			all = append(all, c.addonRollout(name, stuck))
			continue
		}
		for _, node := range c.Nodes {
			if c.Runs(roster.RolesOf(&node), component.Name(name)) && !c.IsOff(node.Name) {
				rollout := c.nodeRollout(node.Name, component.Name(name), stuck)
				if rollout.Problem != nil {
					rollout.Problem.Node, rollout.Problem.Component = node.Name, name
				}
				all = append(all, rollout)
			}
		}
	}
	if i := slices.IndexFunc(all, func(r Rollout) bool { return r.Failed }); i >= 0 {
		return all[i]
	}
	return cmp.Or(all...)
}

// IsOff reports whether a node is silent, both to the cluster and to the one who asks.
func (c Cluster) IsOff(name string) bool {
	return kube.IsSilent(c.Node(name)) && c.Answers[name].Err != nil
}

func waiting(format string, args ...any) Rollout {
	return Rollout{Problem: &Problem{Message: fmt.Sprintf(format, args...)}}
}

func (c Cluster) nodeRollout(node string, name component.Name, stuck map[string]string) Rollout {
	answer := c.Answers[node]
	if answer.Err != nil {
		return waiting("its state is unknown: %v", answer.Err)
	}
	for _, state := range answer.Report.Components {
		if state.Name != name {
			continue
		}
		daemonSet, pod, wanted := c.daemonSet(name), c.parent(node, name), c.revision(name, "")
		if daemonSet == nil || wanted == nil || daemonSet.Status.ObservedGeneration < daemonSet.Generation || pod == nil ||
			pod.Labels[appsv1.ControllerRevisionHashLabelKey] != wanted.Labels[appsv1.ControllerRevisionHashLabelKey] {
			if c.Admission != nil && pod == nil {
				return Rollout{Problem: new(*c.Admission), Failed: c.Admission.Remedy != ""}
			}
			return waiting("there is no pod of the new template yet; %s", situation(state.View()))
		}
		if reason, lasting := cannotStart(pod, stuck); lasting && !state.Ledger.Bars(string(pod.UID), state.Note.Revision) {
			message := fmt.Sprintf("pod %s cannot start: %s; %s", pod.Name, reason, situation(state.View()))
			return Rollout{Problem: &Problem{Message: message, Remedy: c.wayBack(state)}, Failed: true}
		}
		if state.Note.PodUID != string(pod.UID) || state.Note.Revision == "" && state.Note.Obstacle == "" {
			return waiting("the checkpointer has yet to take up pod %s", pod.Name)
		}
		if problem, found := c.diagnose(node, state, componentOf(state)); found {
			return Rollout{Problem: &problem, Failed: state.Note.Obstacle != "" || state.Ledger.Bars(state.Note.PodUID, state.Note.Revision)}
		}
		return Rollout{}
	}
	return waiting("the node does not report it yet")
}

func cannotStart(pod *corev1.Pod, stuck map[string]string) (string, bool) {
	if reason := stuck[string(pod.UID)]; reason != "" && pod.Status.Phase == corev1.PodPending {
		return reason, true
	}
	return whyNotRunning(pod)
}

func (c Cluster) addonRollout(name string, stuck map[string]string) Rollout {
	var template corev1.PodTemplateSpec
	var observed bool
	var wanted, rolled int32
	if set := c.daemonSet(component.Name(name)); set != nil {
		template, observed = set.Spec.Template, set.Status.ObservedGeneration >= set.Generation
		wanted, rolled = set.Status.DesiredNumberScheduled, min(set.Status.UpdatedNumberScheduled, set.Status.NumberAvailable)
		for _, node := range c.Nodes {
			if c.IsOff(node.Name) && (set.Name != string(component.Controller) || slices.Contains(roster.RolesOf(&node), roster.ControlPlane)) {
				wanted--
			}
		}
	}
	for _, d := range c.Deployments {
		if d.Name == name {
			template, observed = d.Spec.Template, d.Status.ObservedGeneration >= d.Generation
			wanted, rolled = max(*cmp.Or(d.Spec.Replicas, new(int32(1))), d.Status.Replicas), min(d.Status.UpdatedReplicas, d.Status.AvailableReplicas)
		}
	}
	if observed && rolled >= wanted {
		return Rollout{}
	}
	for _, pod := range c.Pods {
		if reason, lasting := cannotStart(&pod, stuck); lasting && pod.DeletionTimestamp == nil && madeFrom(&pod, template) {
			return Rollout{Failed: true, Problem: &Problem{
				Node: pod.Spec.NodeName, Component: name, Message: fmt.Sprintf("pod %s cannot start: %s", pod.Name, reason),
				Remedy: kubectl + " logs " + pod.Name,
			}}
		}
	}
	return Rollout{Problem: &Problem{Component: name, Message: fmt.Sprintf("%d of %d pods are up to date and available", rolled, wanted)}}
}

// madeFrom reports whether a pod has all that a template sets. Admission adds to a pod, so it may have more.
func madeFrom(pod *corev1.Pod, template corev1.PodTemplateSpec) bool {
	derives := equality.Semantic.DeepDerivative
	return len(template.Labels) > 0 && derives(template.Labels, pod.Labels) && derives(template.Annotations, pod.Annotations) &&
		slices.EqualFunc(template.Spec.Containers, pod.Spec.Containers, func(a, b corev1.Container) bool {
			return slices.Equal(a.Args, b.Args) && derives(a, b)
		})
}
