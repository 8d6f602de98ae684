package status

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/roster"
)

// HasController reports whether a controller is ready anywhere.
func (c Cluster) HasController() bool {
	return slices.ContainsFunc(c.Pods, func(pod corev1.Pod) bool { return isController(pod) && kube.PodIsReady(&pod) })
}

// controllerProblems leaves out a master that does not answer, whose silence is the problem.
func (c Cluster) controllerProblems() []Problem {
	const name = string(component.Controller)
	if c.daemonSet(component.Controller) == nil {
		return []Problem{{Component: name, Message: "the DaemonSet does not exist, so no node can join, take a role or leave", Remedy: Reapply}}
	}
	var problems []Problem
	for _, node := range c.Nodes {
		if answer, asked := c.Answers[node.Name]; !asked || answer.Err != nil || !slices.Contains(roster.RolesOf(&node), roster.ControlPlane) {
			continue
		}
		problem := Problem{Node: node.Name, Component: name, Message: "the DaemonSet has no pod here"}
		if i := slices.IndexFunc(c.Pods, func(pod corev1.Pod) bool { return isController(pod) && meantFor(&pod) == node.Name }); i >= 0 {
			pod := &c.Pods[i]
			if kube.PodIsReady(pod) {
				continue
			}
			problem.Message = fmt.Sprintf("pod %s is not ready", pod.Name)
			if reason, lasting := whyNotRunning(pod); lasting {
				problem.Message, problem.Remedy = fmt.Sprintf("pod %s cannot start: %s", pod.Name, reason), kubectl+" describe pod "+pod.Name
				if template := c.revision(component.Controller, ""); template != nil && template.Revision > 1 {
					problem.Remedy = component.Undo(component.Controller)
				}
			}
		}
		problems = append(problems, problem)
	}
	return problems
}

func isController(pod corev1.Pod) bool {
	return pod.Labels[component.Label] == string(component.Controller) && pod.DeletionTimestamp == nil
}
