package upgrade

import (
	"fmt"
	"slices"
)

// Action is a kind of step.
type Action string

// The actions.
const (
	// Await waits until Components serve everywhere as they are told.
	Await Action = "await"
	// Pull has each node fetch the images of Components. Deliver also gives it this build's programs.
	Pull    Action = "pull"
	Deliver Action = "deliver"
	// Save takes a snapshot.
	Save Action = "snapshot"
	// Prepare applies the objects that are no workloads, such as the rights that a new build needs.
	Prepare Action = "prepare"
	// Roll stores State and Versions, then applies Components and waits for them.
	Roll Action = "roll"
	// Finish waits for Components, then stores Versions and State.
	Finish Action = "finish"
)

// Step is one thing to do.
type Step struct {
	Action     Action   `json:"action"`
	Title      string   `json:"title"`
	Components []string `json:"components,omitempty"`
	// Irreversible marks the step after which only a snapshot leads back.
	Irreversible bool `json:"irreversible,omitempty"`

	// Lenient leaves an object alone if it was edited by hand, where any other step is refused.
	Lenient bool  `json:"-"`
	State   State `json:"-"`
	// Versions is nil if the configuration stays as it is.
	Versions *Versions `json:"-"`
}

// Plan is the way to a goal, or the reasons why there is none.
type Plan struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Steps    []Step   `json:"steps"`
	Refusals []string `json:"refusals"`
	Notes    []string `json:"notes"`
	// Window is the minor version to which the cluster can return afterwards, if any.
	Window string `json:"window,omitempty"`
	// Lagging lists the kubelets that are to be replaced afterwards.
	Lagging []Kubelet `json:"laggingKubelets"`

	// Data is the minor version of Kubernetes whose data a snapshot holds before the first Roll.
	Data string `json:"-"`
}

func newPlan(c Cluster, from, to string) Plan {
	return Plan{From: from, To: to, Steps: []Step{}, Refusals: []string{}, Notes: []string{}, Lagging: []Kubelet{}, Data: minorName(c.data())}
}

// data returns the latest minor version as which an API server may have stored something.
func (c Cluster) data() int {
	minor := minorOf(c.Record.Move.Window())
	if minor == 0 {
		return minorOf(c.Kubernetes)
	}
	for _, template := range c.History {
		minor = max(minor, template.acts())
	}
	for _, server := range c.Components[apiServer].Copies {
		minor = max(minor, server.acts())
	}
	return minor
}

// Irreversible reports whether any step is.
func (p *Plan) Irreversible() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Irreversible })
}

func (p *Plan) refuse(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Refusals, text) {
		p.Refusals = append(p.Refusals, text)
	}
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// refuseSilence names the nodes that would halt a rollout, or come back with checkpoints that are too old.
func (p *Plan) refuseSilence(c Cluster, components []string) {
	for _, node := range c.Nodes {
		if node.Silence != "" && node.runsAny(components) {
			p.refuse("node %[1]s does not answer (%[2]s); bring it back, or run: bootstrap node remove %[1]s", node.Name, node.Silence)
		}
	}
}

// await returns the step that waits for all that the others do not touch. Those may be broken, and about to be mended.
func (p *Plan) await(c Cluster, candidates, touched []string) Step {
	others := slices.DeleteFunc(candidates, func(name string) bool { return slices.Contains(touched, name) })
	for _, name := range others {
		if c.Components[name].Missing {
			p.refuse("%s has been deleted; first restore it: bootstrap config get | bootstrap apply --config -", name)
		}
	}
	return Step{Action: Await, Title: "Check the control plane", Components: others}
}

// SkipSnapshot takes that step out.
func (p *Plan) SkipSnapshot() {
	p.Steps = slices.DeleteFunc(p.Steps, func(s Step) bool { return s.Action == Save })
}

func touchedBy(steps []Step) []string {
	var names []string
	for _, step := range steps {
		names = with(names, step.Components...)
	}
	return names
}

// with returns a new list that also has the names.
func with(list []string, names ...string) []string {
	list = slices.Clone(list)
	for _, name := range names {
		if !slices.Contains(list, name) {
			list = append(list, name)
		}
	}
	return list
}

func (c Cluster) having(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.has(name) })
}

func (c Cluster) bootPath() []string {
	return c.having(checkpointer, proxy, etcd, eventsEtcd, apiServer, controllerManager, scheduler)
}
