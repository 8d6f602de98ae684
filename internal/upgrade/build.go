package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// snapshotLevel is the first level whose nodes can take a snapshot.
const snapshotLevel = 2

// Delivery is the build that the operator has.
type Delivery struct {
	Build string
	// Architectures are those for which its programs are at hand.
	Architectures []string
	// Undo asks instead for the build that an unfinished change began with, which the nodes still have.
	Undo bool
}

// ToBuild plans the way to another build of Keelson, from wherever an earlier plan has stopped.
//
// The controller goes first, since a joining node gets the programs of the controller's build. The checkpointer is next,
// since it judges all the others, which change only their baton or their image.
func ToBuild(c Cluster, d Delivery) Plan {
	rebuild := *cmp.Or(c.Record.Rebuild, &Rebuild{From: c.Build, Level: c.Level})
	order := c.having(controller, checkpointer, proxy, etcd, eventsEtcd, apiServer, controllerManager, scheduler, flannel)
	rebuild.To = d.Build
	if d.Undo {
		rebuild.To = rebuild.From
		slices.Reverse(order)
	}
	p := newPlan(c, rebuild.From, rebuild.To)
	if d.Undo && c.Record.Rebuild == nil {
		p.refuse("no change of build is under way; to return to an earlier build, run its own: bootstrap upgrade --keelson")
		return p
	}
	state := func() State {
		told := rebuild
		told.Told = maps.Clone(rebuild.Told)
		return State{Move: c.Record.Move, Rebuild: &told, Pins: c.Record.Pins}
	}
	rebuild.Told = maps.Clone(rebuild.Told)
	if rebuild.Told == nil {
		rebuild.Told = map[string]string{}
	}
	first := state()
	var rolls []Step
	for _, name := range order {
		component := c.Components[name]
		behind := component.Missing && rebuild.Told[name] != "" ||
			slices.ContainsFunc(component.Copies, func(c Copy) bool { return c.Build != "" && c.Build != rebuild.To })
		if rebuild.Of(name) != rebuild.To || behind {
			rebuild.Told[name] = rebuild.To
			rolls = append(rolls, Step{Action: Roll, Title: fmt.Sprintf("Take %s to Keelson %s", name, rebuild.To), Components: []string{name}, State: state()})
		}
	}
	if len(rolls) == 0 && c.Record.Rebuild == nil {
		return p
	}
	p.refuseSilence(c, order)
	for _, node := range c.Nodes {
		if d.Undo && node.Builds != nil && !slices.Contains(node.Builds, rebuild.To) {
			p.refuse("node %[1]s does not have Keelson %[2]s, as when it joined after the change began; go on instead, or first run: bootstrap node remove %[1]s", node.Name, rebuild.To)
		}
		if !d.Undo && !slices.Contains(d.Architectures, node.Architecture) {
			p.refuse("node %s is %s, and there are no programs of Keelson %s for that; name their directory with --programs", node.Name, cmp.Or(node.Architecture, "of an unknown architecture"), d.Build)
		}
	}
	if len(p.Refusals) > 0 {
		return p
	}
	if !d.Undo {
		// These use neither the image nor baton, but another build may give them another template.
		addons := c.having(kubeProxy, coreDNS, autoscaler)
		rolls = append(rolls, Step{Action: Roll, Title: "Apply this build's manifests of the add-ons", Components: addons, Lenient: true, State: state()})
		p.Steps = append(p.Steps, p.opening(c, first, rolls)...)
	} else {
		p.Steps = append(p.Steps, rolls...)
	}
	p.Steps = append(p.Steps, Step{Action: Finish, Title: "Verify the cluster", Components: order, State: State{Move: c.Record.Move, Pins: c.Record.Pins}})
	return p
}

// opening returns the rollouts with all that comes before them, and a snapshot as early as the nodes can take one.
func (p *Plan) opening(c Cluster, first State, rolls []Step) []Step {
	touched := touchedBy(rolls)
	steps := slices.Concat([]Step{
		{Action: Deliver, Title: "Deliver Keelson " + p.To + " to the nodes", Components: touched},
		{Action: Prepare, Title: "Apply this build's rights and policies", Lenient: true, State: first},
	}, rolls)
	// The change begins only on a cluster that is whole. Later, what is broken may be about to be mended.
	var excused []string
	if c.Record.Rebuild != nil {
		excused = touched
	}
	steps = slices.Insert(steps, 0, p.await(c, c.bootPath(), excused))
	position := func(action Action, name string) int {
		return slices.IndexFunc(steps, func(s Step) bool { return s.Action == action && (name == "" || slices.Contains(s.Components, name)) })
	}
	save := Step{Action: Save, Title: "Take a snapshot"}
	switch {
	case first.Rebuild.Level >= snapshotLevel && c.Record.Rebuild == nil:
		return slices.Insert(steps, position(Prepare, ""), save)
	case first.Rebuild.Level < snapshotLevel && first.Rebuild.Told[proxy] == "" && position(Roll, proxy) >= 0:
		p.note("the nodes of Keelson %s cannot take a snapshot, so it is taken once the checkpointer has moved", p.From)
		return slices.Insert(steps, position(Roll, proxy), save)
	}
	return steps
}
