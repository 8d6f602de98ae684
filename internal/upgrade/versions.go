package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Request is what the operator asks for.
type Request struct {
	// To is empty to change only pins, and then an upgrade that is under way goes on as far as its window.
	To string
	// Hold stops an upgrade to the next minor version while it can still be taken back.
	Hold  bool
	Pins  map[string]string
	Unpin []string
}

// mover works out a Move. What it has told, and what runs, change with each step that it adds.
type mover struct {
	Plan
	c    Cluster
	move Move
	pins map[string]string
	// kubernetes and told are what the cluster has been told so far.
	kubernetes string
	told       map[string]Setting
	running    running
	rolls      []Step
}

// ToVersions plans the way to other versions, from wherever an earlier plan has stopped.
//
// The programs of the next minor version first emulate the present one. Until they stop, they store nothing that it
// could not read. So every fallback to an old checkpoint is safe, and so is the way down.
//
// The build is that of the program which asks. It renders the manifests, and runs its own code on the nodes.
func ToVersions(c Cluster, r Request, build string) Plan {
	m := newMover(c, r)
	goal, now, window := minorOf(m.To), minorOf(m.kubernetes), minorOf(m.move.Window())
	switch {
	case goal > now+1:
		m.refuse("Kubernetes goes up by one minor version at a time, and %s is %d from %s; first upgrade to a version of %s", m.To, goal-now, m.kubernetes, minorName(now+1))
	case goal < now:
		m.checkDown(goal, now, window)
	case goal > now:
		m.checkUp(now, window)
		window, m.move.Emulates = now, minorName(now)
	}
	emulates := window != 0 && goal == window+1
	hold := emulates && (r.Hold || r.To == "")
	if r.Hold && !emulates {
		m.note("--hold has no effect, since no window to an earlier minor version is open")
	}
	goals := m.goals(hold)
	if len(m.Refusals) > 0 {
		return m.Plan
	}

	order := c.having(Versioned()...)
	switch {
	case emulates:
		m.emulate(order, goals, hold)
	case m.move.Closed: // the API servers must stop emulating before anything else does
	case older(m.To, m.kubernetes) || c.Record.Move != nil && older(m.To, c.Record.Move.To):
		slices.Reverse(order)
	}
	if !hold {
		for _, name := range order {
			m.roll(name, goals[name])
		}
	}
	m.refuseSilence(c, touchedBy(m.rolls))
	if len(m.rolls) > 0 && (c.Build != build || c.Record.Rebuild != nil) {
		m.refuse("the cluster does not wholly run this build of Keelson, %s; use a bootstrap of its own build, or first run: bootstrap upgrade --keelson", build)
	}
	if len(m.Refusals) == 0 {
		m.assemble(hold)
	}
	return m.Plan
}

func newMover(c Cluster, r Request) *mover {
	m := &mover{c: c, kubernetes: c.Kubernetes, told: map[string]Setting{}, pins: map[string]string{}, running: runningIn(c)}
	m.move = Move{From: c.Kubernetes, To: c.Kubernetes}
	if c.Record.Move != nil {
		m.move = *c.Record.Move
		m.kubernetes = m.move.Told.Kubernetes
	}
	for name, component := range c.Components {
		m.told[name] = component.Stored
		if told, found := m.move.Told.Components[name]; found {
			m.told[name] = Setting{cmp.Or(told.Version, m.kubernetes), told.Emulates}
		}
		switch pin, recorded := c.Record.Pins[name]; {
		case c.Record.Move != nil && recorded:
			m.pins[name] = pin
		// A recorded pin that apply has since replaced is forgotten.
		case c.Record.Move == nil && (component.Pinned || recorded && pin == component.Stored.Version):
			m.pins[name] = component.Stored.Version
		}
	}
	m.Plan = newPlan(c, m.kubernetes, cmp.Or(r.To, m.move.To))
	m.move.To, m.move.Held = m.To, false
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(r.Pins)), r.Unpin) {
		switch component, found := c.Components[name]; {
		case !found:
			m.refuse("the cluster has no %s", name)
		case component.Fixed != "":
			m.refuse("components.%s.image is %s, which fixes its version; change that with bootstrap apply", name, component.Fixed)
		case component.Follows:
			m.refuse("%s has etcd's version; to give it one of its own, set components.%[1]s.version with bootstrap apply", name)
		}
	}
	for _, name := range r.Unpin {
		delete(m.pins, name)
	}
	maps.Copy(m.pins, r.Pins)
	m.move.Unpinned = with(m.move.Unpinned, r.Unpin...)
	return m
}

func (m *mover) checkUp(now, window int) {
	if m.move.Emulates != "" && window != now {
		m.refuse("the upgrade to %[1]s is not finished; first run: bootstrap upgrade --to %[1]s", m.kubernetes)
		return
	}
	for _, name := range m.c.having(apiServer, controllerManager, scheduler) {
		if emulates := m.told[name].Emulates; emulates != "" && emulates != m.move.Emulates {
			m.refuse("components.%s.extraArgs has --emulated-version, which an upgrade to the next minor version sets itself; first take it out with bootstrap apply", name)
		}
	}
}

// checkDown allows the way down only if no API server can have stored anything as the later version.
func (m *mover) checkDown(goal, now, window int) {
	if goal == window && m.c.data() == goal {
		return
	}
	text := fmt.Sprintf("cannot go down from %s to %s: an API server may have run as %s, and stored what %s cannot read", m.kubernetes, m.To, minorName(now), minorName(goal))
	if i := slices.IndexFunc(m.c.Record.Snapshots, func(s Snapshot) bool { return s.Minor == minorName(goal) }); i >= 0 {
		s := m.c.Record.Snapshots[i]
		m.refuse("%s\n  the way back is the snapshot of %s, and loses every write since: %s", text, s.At.UTC().Format("2006-01-02 15:04 MST"), s.Restore)
	} else {
		m.refuse("%s\n  no upgrade has taken a snapshot of %s; if you have one: bootstrap recover --snapshot SNAPSHOT", text, minorName(goal))
	}
}

// goals returns what each component is to run in the end.
func (m *mover) goals(hold bool) map[string]Setting {
	goals := map[string]Setting{}
	for _, name := range m.c.having(Versioned()...) {
		component, goal := m.c.Components[name], m.told[name]
		if goal.Emulates == m.move.Emulates {
			goal.Emulates = ""
		}
		switch pin, pinned := m.pins[name]; {
		case component.Follows:
		case component.Fixed != "":
			m.note("%s stays as it is, since its image is %s", name, component.Fixed)
		case pinned:
			goal.Version = pin
			m.note("%s is pinned at %s", name, pin)
		case hold && !CanEmulate(name) && !isEtcd(name):
		case FollowsKubernetes(name):
			goal.Version = m.To
		default:
			goal.Version = m.defaultFor(name)
		}
		goals[name] = goal
		if from := m.told[name].Version; isEtcd(name) && minorOf(from) != minorOf(goal.Version) {
			m.refuse("%s cannot go from %s to %s: another minor version migrates the data, which then neither the checkpoints nor the etcd in this bootstrap could open", name, from, goal.Version)
		}
	}
	// An image that names no version says nothing against a patch.
	if server := goals[apiServer].Version; cmp.Or(minorOf(server), minorOf(m.kubernetes)) != minorOf(m.To) {
		m.refuse("kube-apiserver would stay at %s, and must be of the same minor version as %s; add --unpin kube-apiserver, or if its image has a tag, take that off with bootstrap apply", goals[apiServer], m.To)
	}
	return goals
}

// defaultFor moves a version that was one of the defaults up to the goal's. Any other was the operator's choice.
func (m *mover) defaultFor(name string) string {
	defaults, told := m.c.Components[name].Defaults, m.told[name].Version
	next, wasDefault := cmp.Or(defaults[minorOf(m.To)], told), slices.Contains(slices.Collect(maps.Values(defaults)), told)
	if slices.Contains(m.move.Unpinned, name) || wasDefault && older(told, next) {
		return next
	}
	if !wasDefault {
		m.note("%s is pinned at %s", name, told)
	}
	return told
}

// emulate brings in the new programs with the window open, and then closes it unless the upgrade is to be held.
func (m *mover) emulate(order []string, goals map[string]Setting, hold bool) {
	for _, name := range order {
		goal := goals[name]
		if CanEmulate(name) && minorOf(goal.Version) > minorOf(m.move.Emulates) {
			goal.Emulates = m.move.Emulates
		}
		if hold || CanEmulate(name) || isEtcd(name) {
			m.roll(name, goal)
		}
	}
	if hold {
		m.Window = m.move.Emulates
		return
	}
	m.move.Closed = true
	m.roll(apiServer, goals[apiServer])
	if last := len(m.rolls) - 1; last >= 0 {
		m.rolls[last].Irreversible = true
	}
}

// roll adds a component's step, unless every copy of it has the setting. One that no step has touched is left as it is
// if only its copies differ, since that is somebody's edit.
func (m *mover) roll(name string, to Setting) {
	component, from := m.c.Components[name], m.told[name]
	names := []string{name}
	if name == etcd && m.c.Components[eventsEtcd].Follows {
		names = append(names, eventsEtcd)
	}
	behind := slices.ContainsFunc(names, func(name string) bool {
		return m.c.Components[name].Missing && !slices.Contains(touchedBy(m.rolls), name) ||
			slices.ContainsFunc(m.running[name], func(c Copy) bool { return c.Setting != to })
	})
	if component.Follows || from == to && (!behind || !slices.Contains(m.move.Moving, name)) {
		return
	}
	for _, name := range names {
		for _, broken := range m.running.roll(name, to) {
			m.refuse("%s", broken)
		}
	}
	m.told[name], m.move.Moving = to, with(m.move.Moving, names...)
	title := fmt.Sprintf("Take %s from %s to %s", strings.Join(names, " and "), from, to)
	if from == to {
		title = fmt.Sprintf("Finish taking %s to %s", strings.Join(names, " and "), to)
	}
	state := m.state()
	m.rolls = append(m.rolls, Step{Action: Roll, Title: title, Components: names, State: state, Versions: &state.Move.Told})
}

// state puts what has been told in the terms of a configuration, which is thus valid and true after every step.
func (m *mover) state() State {
	server := m.told[apiServer].Version
	if _, pinned := m.pins[apiServer]; !pinned && m.c.Components[apiServer].Fixed == "" {
		m.kubernetes = server
	} else if minorOf(server) == 0 || minorOf(server) == minorOf(m.To) {
		m.kubernetes = m.To
	}
	move := m.move
	move.Told = Versions{Kubernetes: m.kubernetes, Components: map[string]Setting{}}
	for name, told := range m.told {
		_, pinned := m.pins[name]
		switch component := m.c.Components[name]; {
		case component.Fixed != "" && told.Emulates == "" && !slices.Contains(move.Moving, name), component.Follows:
			continue
		case !FollowsKubernetes(name) && !slices.Contains(move.Moving, name):
			continue
		case FollowsKubernetes(name) && !pinned && told.Version == m.kubernetes:
			told.Version = ""
		}
		move.Told.Components[name] = told
	}
	return State{Move: &move, Rebuild: m.c.Record.Rebuild, Pins: m.pins}
}

// assemble puts the other steps around the rollouts.
func (m *mover) assemble(hold bool) {
	m.move.Held = hold
	earlier, last := m.c.Record.Move, m.state()
	versions := last.Move.Told
	if !hold {
		last.Move, last.Pins = nil, maps.Clone(m.pins)
		maps.DeleteFunc(last.Pins, func(name, _ string) bool { return FollowsKubernetes(name) })
		m.Lagging = m.c.lagging(m.To)
	}
	touched := touchedBy(m.rolls)
	if len(touched) > 0 {
		m.Steps = append(m.Steps, m.await(m.c, with(m.c.bootPath(), m.move.Moving...), touched), Step{Action: Pull, Title: "Pull the images", Components: touched})
		// A run that only goes on keeps the snapshot from before the first change.
		if earlier == nil || earlier.To != m.To || earlier.Held || slices.ContainsFunc(m.rolls, func(s Step) bool { return s.Irreversible }) {
			m.Steps = append(m.Steps, Step{Action: Save, Title: "Take a snapshot"})
		}
		m.Steps = append(m.Steps, m.rolls...)
	} else if reflect.DeepEqual(last.Move, earlier) && maps.Equal(last.Pins, m.c.Record.Pins) && m.isStored(versions) {
		return
	}
	m.Steps = append(m.Steps, Step{Action: Finish, Title: "Verify the cluster", Components: with(m.c.bootPath(), m.move.Moving...), State: last, Versions: &versions})
}

func (m *mover) isStored(versions Versions) bool {
	for name, told := range versions.Components {
		if component := m.c.Components[name]; FollowsKubernetes(name) && component.Pinned != (told.Version != "") {
			return false
		}
	}
	return versions.Kubernetes == m.c.Kubernetes
}
