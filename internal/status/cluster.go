package status

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/turn"
	"keelson.dev/keelson/internal/upgrade"
)

// Cluster is what the API and the nodes said. The objects are those of kube-system.
type Cluster struct {
	Nodes       []corev1.Node
	Servers     []roster.Server
	Recovery    roster.Recovery
	Records     []admission.Record
	Turns       turn.Record
	DaemonSets  []appsv1.DaemonSet
	Deployments []appsv1.Deployment
	History     []appsv1.ControllerRevision
	Pods        []corev1.Pod
	// Missing names the objects that proof and status need and that do not exist.
	Missing []string
	// Damaged holds the cluster's own records that cannot be read.
	Damaged []Problem
	// Admission says why the control plane's pods could not be created now.
	Admission *Problem
	// KubeletSettings is the JSON that every kubelet should have. It is empty if the cluster does not say.
	KubeletSettings string
	// MastersTainted says that the stored configuration has controlPlane.schedulable: false.
	MastersTainted bool
	roster.Shape
	// ShapeKnown is false if the cluster has neither stored nor published it.
	ShapeKnown bool
	// ShapeRequested says that an apply has asked for Shape, and has not left it to the stored configuration again.
	ShapeRequested bool
	// EtcdNodes is how many nodes that configuration gives the etcd role.
	EtcdNodes int
	DNS       DNS
	// Upgrade says what bootstrap upgrade has left under way.
	Upgrade   upgrade.State
	Snapshots SnapshotRecords
	// Ejecting says that EjectConfigMap exists.
	Ejecting bool
	// Answers holds each node's report, by name.
	Answers map[string]Answer

	// known is false for a node that is judged with no API.
	known bool
}

// Answer is a node's report, or the reason why there is none.
type Answer struct {
	Report inspect.Report
	Err    error
}

// Of judges a cluster.
func Of(c Cluster) Status {
	s := newStatus()
	c.known = true
	if c.Admission != nil {
		s.Problems = append(s.Problems, *c.Admission)
	}
	for _, object := range c.Missing {
		s.Problems = append(s.Problems, Problem{
			Component: string(component.Checkpointer), Remedy: Reapply,
			Message: object + " does not exist, and the checkpointer needs it to prove a new revision",
		})
	}
	s.Problems = append(append(s.Problems, c.Damaged...), c.membershipProblems()...)
	for _, name := range c.Names() {
		s.addAnswer(c, name)
	}
	s.addMembers(c.Members(), c.membersOf(component.Events))
	s.addSnapshots(c)
	s.Problems = append(s.Problems, c.controllerProblems()...)
	s.addSpace(component.Events, c.membersOf(component.Events), reclaim)
	s.addSpace(component.Etcd, c.Members(), reclaim)
	if c.allCordoned() {
		s.Problems = append(s.Problems, Problem{
			Node: c.Nodes[0].Name, Message: "every node is cordoned, as after a drain, so no workload can be scheduled", Remedy: "kubectl uncordon " + c.Nodes[0].Name,
		})
	}
	if len(s.Nodes) == 0 {
		s.RebootSafe = false
		s.Problems = append(s.Problems, Problem{Message: "the cluster has no nodes"})
	}
	s.Warnings = slices.Concat(s.Warnings, c.warnings(), c.shapeWarnings(), c.DNSWarnings(), c.rotationWarnings(), c.rivalWarnings())
	if c.Ejecting {
		s.Problems = []Problem{ejecting}
	} else if c.IsKubeadms() {
		s.Problems = []Problem{ejected}
	}
	s.Healthy = len(s.Problems) == 0
	return s
}

func (c Cluster) allCordoned() bool {
	return len(c.Nodes) > 0 && !slices.ContainsFunc(c.Nodes, func(n corev1.Node) bool { return !n.Spec.Unschedulable })
}

// Names lists the Nodes, and the servers that should have one.
func (c Cluster) Names() []string {
	var names []string
	for _, node := range c.Nodes {
		names = append(names, node.Name)
	}
	for _, server := range c.Servers {
		names = append(names, server.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Status) addAnswer(c Cluster, name string) {
	roles := []roster.Role{}
	if node := c.Node(name); node != nil {
		roles = roster.RolesOf(node)
	}
	answer, asked := c.Answers[name]
	if asked && answer.Err == nil {
		s.addNode(answer.Report, roles, c)
		return
	}
	s.RebootSafe = false
	node := Node{Name: name, Roles: roles, Components: []Component{}}
	for _, listed := range component.BootPath() {
		if c.Runs(roles, listed) && c.daemonSet(listed) != nil {
			node.Components = append(node.Components, Component{Name: listed, ServedBy: None})
		}
	}
	s.Nodes = append(s.Nodes, node)
	problem, isDown := c.silence(name, answer.Err)
	s.Problems = append(s.Problems, problem)
	if isDown {
		s.causes = append(s.causes, cause{problem, onlyIfDead})
	}
}

// podProblem finds what only the API knows: that a parent is missing, outdated or cannot start.
func (c Cluster) podProblem(nodeName string, state inspect.Component) (Problem, bool) {
	daemonSet, node := c.daemonSet(state.Name), c.Node(nodeName)
	if daemonSet == nil || node == nil || !c.Runs(roster.RolesOf(node), state.Name) {
		return Problem{}, false
	}
	pod := c.parent(nodeName, state.Name)
	wanted := c.revision(state.Name, "")
	switch {
	case daemonSet.Status.ObservedGeneration < daemonSet.Generation:
		return Problem{Message: "the DaemonSet has changed, and its rollout has yet to begin"}, true
	case pod == nil && wanted != nil && wanted.Labels[appsv1.ControllerRevisionHashLabelKey] != state.Template && daemonSet.Status.DesiredNumberScheduled == 0:
		return Problem{Message: "the DaemonSet no longer selects this node", Remedy: c.wayBack(state)}, true
	case pod == nil:
		return Problem{Message: "the DaemonSet has no pod here"}, true
	}
	if reason, lasting := whyNotRunning(pod); lasting {
		return Problem{Message: fmt.Sprintf("pod %s cannot start: %s", pod.Name, reason), Remedy: c.wayBack(state)}, true
	}
	if wanted != nil && pod.Labels[appsv1.ControllerRevisionHashLabelKey] != wanted.Labels[appsv1.ControllerRevisionHashLabelKey] {
		return Problem{Message: fmt.Sprintf("pod %s is of an earlier template, and has yet to be replaced", pod.Name)}, true
	}
	return Problem{}, false
}

// whyNotRunning returns a reason that waiting will not cure.
func whyNotRunning(pod *corev1.Pod) (string, bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return "it cannot be scheduled: " + condition.Message, true
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, last := container.State.Waiting, container.LastTerminationState.Terminated
		switch {
		case waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing":
		case waiting.Reason != "CrashLoopBackOff":
			return fmt.Sprintf("%s with the image %s: %s", waiting.Reason, container.Image, waiting.Message), true
		case last != nil && last.Reason != "Unknown":
			return fmt.Sprintf("container %s keeps ending (%s, status %d) %s", container.Name, last.Reason, last.ExitCode, last.Message), true
		}
	}
	return "", false
}

func (c Cluster) warnings() []Problem {
	warnings := c.cloudWarnings()
	for _, unfinished := range c.Upgrade.Unfinished() {
		warnings = append(warnings, Problem{Message: unfinished.Message, Remedy: unfinished.Command})
	}
	for _, record := range c.Records {
		if !slices.Contains(c.Names(), record.Name) && !record.Remove && !record.Registered {
			warnings = append(warnings, Problem{
				Node: record.Name, Remedy: remove(record.Name),
				Message: "it was admitted, and has no Node; finish its join or restart its kubelet, or if the machine is gone, free its name",
			})
		}
	}
	for _, node := range c.Nodes {
		if node.Spec.Unschedulable && !c.allCordoned() {
			warnings = append(warnings, Problem{Node: node.Name, Message: "it is cordoned, and gets no new workloads", Remedy: "bootstrap node uncordon " + node.Name})
		}
		for _, condition := range node.Status.Conditions {
			pressure := slices.Contains([]corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure}, condition.Type)
			if pressure && condition.Status == corev1.ConditionTrue || condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
				warnings = append(warnings, Problem{Node: node.Name, Message: fmt.Sprintf("%s is %s: %s", condition.Type, condition.Status, condition.Message)})
			}
		}
	}
	short := func(name, app string, ready, wanted int32) {
		if ready < wanted {
			warnings = append(warnings, Problem{
				Component: name, Message: fmt.Sprintf("%d of %d pods are ready", ready, wanted), Remedy: kubectl + " describe pods -l k8s-app=" + app,
			})
		}
	}
	for _, set := range c.DaemonSets {
		if slices.Contains([]string{"kube-proxy", "kube-flannel", "calico-node", "canal"}, set.Name) {
			short(set.Name, set.Name, set.Status.NumberReady, set.Status.DesiredNumberScheduled)
		}
	}
	for _, deployment := range c.Deployments {
		if deployment.Name == "coredns" || deployment.Labels["keelson.dev/addon"] != "" {
			short(deployment.Name, cmp.Or(deployment.Labels["keelson.dev/addon"], "kube-dns"), deployment.Status.ReadyReplicas, *cmp.Or(deployment.Spec.Replicas, new(int32(1))))
		}
	}
	return warnings
}

// Node returns the Node of that name, or nil.
func (c Cluster) Node(name string) *corev1.Node {
	if i := slices.IndexFunc(c.Nodes, func(n corev1.Node) bool { return n.Name == name }); i >= 0 {
		return &c.Nodes[i]
	}
	return nil
}

func (c Cluster) daemonSet(name component.Name) *appsv1.DaemonSet {
	if i := slices.IndexFunc(c.DaemonSets, func(d appsv1.DaemonSet) bool { return d.Name == string(name) }); i >= 0 {
		return &c.DaemonSets[i]
	}
	return nil
}

// parent returns the component's pod on a node, or the one that waits to be scheduled there.
func (c Cluster) parent(node string, name component.Name) *corev1.Pod {
	for i := range c.Pods {
		pod := &c.Pods[i]
		if of, isParent := checkpoint.ComponentOf(pod); isParent && of == name && pod.DeletionTimestamp == nil && meantFor(pod) == node {
			return pod
		}
	}
	return nil
}

// meantFor reads the affinity by which the DaemonSet controller ties a pod to its node.
func meantFor(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; pod.Spec.NodeName == "" && a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			if len(term.MatchFields) > 0 && len(term.MatchFields[0].Values) > 0 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return pod.Spec.NodeName
}
