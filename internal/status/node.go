package status

import (
	"cmp"
	"fmt"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
)

// OfNode judges one node by its own report, with no API.
func OfNode(report inspect.Report) Status {
	s := newStatus()
	roles := []roster.Role{}
	for _, state := range report.Components {
		if state.Name == component.Scheduler {
			roles = append(roles, roster.ControlPlane)
		}
	}
	s.addNode(report, roles, Cluster{})
	for i, state := range report.Components {
		for _, contender := range state.View().Contenders {
			s.Nodes[0].Components[i].Contenders = append(s.Nodes[0].Components[i].Contenders,
				Contender{Role: string(contender.Role), Revision: contender.Revision, State: stateOf(contender, state.Ledger)})
		}
	}
	s.Healthy = len(s.Problems) == 0
	return s
}

// addNode adds what follows from one node's report. The cluster, which may be empty, explains further.
func (s *Status) addNode(report inspect.Report, roles []roster.Role, cluster Cluster) {
	node := Node{Name: report.Node, Roles: roles}
	for _, state := range report.Components {
		served := componentOf(state)
		node.Components = append(node.Components, served)
		if problem, found := cluster.diagnose(report.Node, state, served); found {
			problem.Node, problem.Component = report.Node, string(state.Name)
			s.Problems = append(s.Problems, problem)
		}
	}
	s.Nodes = append(s.Nodes, node)

	s.Warnings = append(s.Warnings, kubeletWarnings(report.Node, report.Kubelet, cluster.KubeletSettings)...)
	s.RebootSafe = s.RebootSafe && report.RebootSafe()
	for _, hazard := range report.Hazards {
		s.Problems = append(s.Problems, Problem{
			Node: report.Node, Component: string(hazard.Component), Message: "not safe to reboot: " + hazard.Message, Remedy: hazard.Remedy,
		})
	}
	if report.EtcdError != "" {
		s.Problems = append(s.Problems, Problem{Node: report.Node, Component: string(component.Etcd), Message: report.EtcdError})
	}
	if len(s.Etcd.Members) == 0 && len(report.Members) > 0 {
		s.Etcd = Etcd{Members: report.Members, Tolerates: etcd.Tolerates(report.Members)}
		for _, member := range report.Members {
			if !member.Healthy {
				s.Problems = append(s.Problems, Problem{Node: member.Name, Component: string(component.Etcd), Message: "the member is not healthy: " + member.Problem})
			}
		}
	}
}

func componentOf(state inspect.Component) Component {
	holder := state.View().Holder()
	servers := map[baton.Role]Server{baton.Parent: DaemonSet, baton.Checkpoint: Checkpoint, baton.Temporary: Temporary}
	return Component{
		Name: state.Name, ServedBy: cmp.Or(servers[holder.Role], None),
		Revision: holder.Revision, Checkpoint: state.Ledger.Proven, Ready: holder.Phase == baton.Ready,
	}
}

// diagnose finds the first cause of a component not being served, for good, by its DaemonSet's present template.
func (c Cluster) diagnose(node string, state inspect.Component, served Component) (Problem, bool) {
	note, view := state.Note, state.View()
	standing := situation(view)
	failure := state.Ledger.Failure
	switch {
	case c.known && c.daemonSet(state.Name) == nil:
		return Problem{Message: "the DaemonSet does not exist; " + standing, Remedy: Reapply}, true
	case note.Obstacle != "":
		return Problem{Message: fmt.Sprintf("the revision of pod %s %s; %s", note.Pod, note.Obstacle, standing), Remedy: c.wayBack(state)}, true
	case failure != nil && (state.Ledger.Bars(note.PodUID, note.Revision) || note.Pod == "" && !c.known):
		message := fmt.Sprintf("revision %s stood down: it %s", failure.Revision, failure.Reason)
		if line := gist(failure.Log); line != "" {
			message += fmt.Sprintf(", saying %q", line)
		}
		return Problem{Message: message + changedData(state) + "; " + standing, Remedy: c.wayBack(state), Log: failure.Log}, true
	}
	if problem, found := c.podProblem(node, state); found {
		problem.Message += "; " + standing
		return problem, true
	}
	switch {
	case !served.Ready:
		return unserved(state, standing), true
	case c.lacksPullSecrets(node, state):
		return Problem{Message: fmt.Sprintf("%s, and the checkpoint of pod %s does not stand by; %s", standing, note.Pod, pullSecretsAdvice)}, true
	case served.ServedBy != DaemonSet && note.Pod == "":
		return Problem{Message: standing + ", and the checkpointer knows of no DaemonSet pod"}, true
	case served.ServedBy != DaemonSet:
		return Problem{Message: standing + ", and the DaemonSet's pod waits for " + cmp.Or(note.WaitingFor, "the checkpointer")}, true
	case served.Revision != served.Checkpoint:
		return Problem{Message: fmt.Sprintf("revision %s is on trial, and waits for %s", served.Revision, cmp.Or(note.WaitingFor, "the checkpointer"))}, true
	case note.Revision != "" && note.Revision != served.Revision:
		return Problem{Message: fmt.Sprintf("revision %s is about to be tried, and waits for %s", note.Revision, cmp.Or(note.WaitingFor, "the checkpointer"))}, true
	}
	return Problem{}, false
}

const pullSecretsAdvice = "a checkpoint has no imagePullSecrets, and from 1.35 the kubelet denies it an image that was pulled with them; " +
	"if this lasts, put the registry's credentials in containerd's configuration, or set `kubelet: {imagePullCredentialsVerificationPolicy: NeverVerify}`"

// lacksPullSecrets reports whether the parent has imagePullSecrets while its checkpoint, which has none, does not run.
func (c Cluster) lacksPullSecrets(node string, state inspect.Component) bool {
	pod := c.parent(node, state.Name)
	return pod != nil && len(pod.Spec.ImagePullSecrets) > 0 && state.Note.Revision != "" && !state.View().StandsBy(state.Note.Revision)
}

func unserved(state inspect.Component, standing string) Problem {
	problem := Problem{Message: standing}
	for _, c := range state.View().Contenders {
		if c.Alive && c.Phase == baton.Waiting || c.Last != nil && c.Last.Failed {
			problem.Message += fmt.Sprintf("; the %s %s", c.Role, stateOf(c, state.Ledger))
		}
		if c.Last != nil && c.Last.Failed && c.Revision == state.Ledger.Proven {
			problem.Log = c.Last.Log
			if state.Ledger.Retired != "" {
				problem.Remedy = "bootstrap recover --previous " + string(state.Name) + " --yes"
			}
		}
	}
	return problem
}

func situation(view baton.View) string {
	holder := view.Holder()
	who := map[baton.Role]string{
		baton.Parent: "the DaemonSet's pod", baton.Checkpoint: "checkpoint " + holder.Revision, baton.Temporary: "the temporary control plane",
	}[holder.Role]
	switch {
	case !holder.Alive:
		return "nobody serves"
	case holder.Phase == baton.Ready:
		return who + " serves"
	case holder.WaitingFor != "":
		return who + " is not ready: " + holder.WaitingFor
	}
	return who + " is starting"
}

func stateOf(c baton.Contender, ledger baton.Ledger) string {
	var state string
	switch {
	case !c.Alive:
		state = "is not running"
	case c.Phase == baton.Ready:
		return "holds the baton and is ready"
	case c.Phase == baton.Unready:
		state = "holds the baton and is not ready"
		if c.WaitingFor != "" {
			state += ": " + c.WaitingFor
		}
	case c.Phase == baton.Waiting:
		state = "waits for " + c.WaitingFor
	case c.Role == baton.Parent && ledger.Bars(c.Key, c.Revision):
		state = "has stood down"
	case c.Role == baton.Parent:
		state = "waits for a grant"
	default:
		state = "stands by"
	}
	if c.Last != nil && c.Last.Failed {
		state += ", and its program last " + c.Last.Reason
	}
	return state
}
