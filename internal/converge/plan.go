package converge

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/roster"
)

// Action is a kind of step.
type Action string

// The actions. The first four act on all their nodes at once, and the others on one node or on the cluster.
const (
	Install        Action = "install"
	InstallKubelet Action = "install-kubelet"
	Start          Action = "start"
	Join           Action = "join"
	Rebuild        Action = "upgrade-keelson"
	Apply          Action = "apply"
	Upgrade        Action = "upgrade"
	Promote        Action = "promote"
	Demote         Action = "demote"
	Remove         Action = "remove"
	ReplaceKubelet Action = "replace-kubelet"
	Uncordon       Action = "uncordon"
)

// Step is one thing to do. It begins only when the one before has succeeded on all its nodes.
type Step struct {
	Action Action   `json:"action"`
	Title  string   `json:"title"`
	Nodes  []string `json:"nodes,omitempty"`
	// Question is what to ask before the plan begins. It is empty if the step destroys nothing.
	Question string `json:"question,omitempty"`

	// AsWorkers has a Join leave the nodes' roles to a later step.
	AsWorkers bool `json:"-"`
	// KeepVersions has an Apply leave the versions to the Upgrade that follows.
	KeepVersions bool `json:"-"`
}

// Plan is the way to the file, or the reasons why there is none. A plan with refusals has no steps.
type Plan struct {
	Steps           []Step
	Refusals, Notes []string
	// Kubernetes is the version that a new kubelet must work with.
	Kubernetes string
}

// Has reports whether a step of one of the kinds acts on the node.
func (p Plan) Has(node string, actions ...Action) bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return slices.Contains(actions, s.Action) && slices.Contains(s.Nodes, node) })
}

// Questions returns what the operator must agree to.
func (p Plan) Questions() (questions []string) {
	for _, step := range p.Steps {
		if step.Question != "" && !slices.Contains(questions, step.Question) {
			questions = append(questions, step.Question)
		}
	}
	return questions
}

type planner struct {
	Plan
	w Wish
}

func (p *planner) refuse(format string, args ...any) {
	p.Refusals = append(p.Refusals, fmt.Sprintf(format, args...))
}

func (p *planner) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) add(step Step) { p.Steps = append(p.Steps, step) }

// addForAll adds a step for several nodes, if there are any.
func (p *planner) addForAll(action Action, title string, nodes []string) {
	if len(nodes) > 0 {
		p.add(Step{Action: action, Title: fmt.Sprintf(title, list(nodes)), Nodes: nodes})
	}
}

func (p *planner) finish() Plan {
	if len(p.Refusals) > 0 {
		p.Steps = nil
	}
	return p.Plan
}

// Found plans a new cluster, or the rest of one whose start was cut short.
func Found(w Wish, founder string) Plan {
	p := &planner{w: w, Plan: Plan{Kubernetes: w.Kubernetes}}
	p.equip(w.names(func(Host) bool { return true }), false)
	p.addForAll(Start, "Start the cluster on %s", []string{founder})
	// A start that has come far keeps the objects that it made, and the file may have changed since.
	if w.host(founder).Machine.Claim != nil {
		p.add(Step{Action: Apply, Title: "Apply the configuration"})
	}
	p.addForAll(Join, "Join %s", w.names(func(h Host) bool { return h.Name != founder }))
	// Only a blank machine gets its kubelet beforehand.
	if m := w.host(founder).Machine; m.Claim != nil && m.Kubelet == Differs {
		p.add(replaceKubelet(founder))
	}
	return p.finish()
}

func replaceKubelet(node string) Step {
	return Step{Action: ReplaceKubelet, Title: "Replace the kubelet of " + node, Nodes: []string{node},
		Question: "Each node that gets another kubelet is drained, which loses its pods' emptyDir data and any pod that has no controller."}
}

// equip gives the machines that are to start or join what they need. With refresh, the nodes get this build's programs too.
func (p *planner) equip(newcomers []string, refresh bool) {
	isNew := func(h Host) bool { return slices.Contains(newcomers, h.Name) }
	for _, h := range p.w.Hosts {
		switch m := h.Machine; {
		case m.Programs == Unavailable && (isNew(h) || m.Kubelet == Differs):
			p.refuse("%s is %s, and there are no Linux programs of Keelson %s for that; name their directory with --programs", h.Name, m.Architecture, p.w.Build)
		case m.Programs == Obstructed && isNew(h):
			p.refuse("%s has a /usr/local/bin/bootstrap that is not Keelson's; move it away", h.Name)
		case m.Kubelet == NoneFits:
			p.refuse("%s is %s, and no --kubelet is for that; give one for each architecture", h.Name, m.Architecture)
		}
	}
	p.addForAll(Install, "Install Keelson on %s", p.w.names(func(h Host) bool { return h.Machine.Programs == Lacking && (refresh || isNew(h)) }))
	p.addForAll(InstallKubelet, "Install the kubelet on %s", p.w.names(func(h Host) bool { return h.Machine.Kubelet == Differs && h.Machine.Claim == nil }))
}

func word(role roster.Role) string {
	if role == "" {
		return "worker"
	}
	return role.Word()
}
