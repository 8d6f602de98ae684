package converge

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/internal/roster"
)

// changer plans for a cluster that runs.
type changer struct {
	planner
	c Cluster
	// joining holds the hosts that are to join, or to finish joining.
	joining []string
	// first are the nodes that must go before anything else can be done, and last those that go once they are succeeded.
	first, last []string
}

// Change plans the way from a running cluster to the file.
//
// What is dead goes first, since it would halt every rollout. Settings and versions come before the new nodes, which
// may depend on them. A node gains its role before another loses one, and kubelets follow the control plane.
func Change(w Wish, c Cluster) Plan {
	p := &changer{planner: planner{w: w, Plan: Plan{Kubernetes: cmp.Or(c.Window, c.Kubernetes)}}, c: c}
	p.Refusals = append(p.Refusals, c.Impossible...)
	p.sortHosts()
	p.sortStrangers()
	p.equip(p.joining, c.Build == w.Build || w.Rebuild)
	equipped := len(p.Steps)
	p.remove(p.first)
	p.rebuild()
	p.joinForEtcd()
	// Those steps may lift an objection, and otherwise it is made again in its turn.
	if len(p.Steps) == equipped && len(c.Impossible) == 0 {
		p.Refusals = append(p.Refusals, c.Objections...)
	}
	p.reconfigure()
	p.addForAll(Join, "Join %s", slices.DeleteFunc(slices.Clone(p.joining), func(name string) bool { return p.Has(name, Join) }))
	p.changeRoles()
	p.remove(p.last)
	p.replaceKubelets()
	return p.finish()
}

// sortHosts finds the file's nodes that are not yet whole members.
func (p *changer) sortHosts() {
	for _, h := range p.w.Hosts {
		switch m, claim := p.c.member(h.Name), h.Machine.Claim; {
		case m == nil && claim != nil && claim.Server:
			p.refuse("%s has been removed from the cluster, and still has a server's data; run on it: bootstrap reset", h.Name)
		case m == nil:
			p.joining = append(p.joining, h.Name)
		case claim == nil && h.Machine.HasKey && !m.Registered && !m.Removing:
			// Its join was cut short just after it was admitted.
			p.joining = append(p.joining, h.Name)
		case claim == nil && slices.Contains(p.w.Replace, h.Name):
			p.first, p.joining = append(p.first, h.Name), append(p.joining, h.Name)
		case claim == nil:
			p.refuse("the cluster has a node %[1]s, and its host is blank; if that machine is to succeed it, add: --replace %[1]s", h.Name)
		case m.Removing:
			p.refuse("%[1]s is being removed; take it out of the file and add --remove %[1]s, or run bootstrap reset on it and add --replace %[1]s", h.Name)
		case !claim.Joined || !m.HasNode:
			p.joining = append(p.joining, h.Name)
		}
	}
}

// sortStrangers finds what becomes of the nodes that the file does not list.
func (p *changer) sortStrangers() {
	var staying []string
	for _, m := range p.c.Members {
		switch {
		case p.w.host(m.Name) != nil:
		case !slices.Contains(p.w.Remove, m.Name):
			staying = append(staying, m.Name)
		case m.Answers:
			p.last = append(p.last, m.Name)
		default:
			p.first = append(p.first, m.Name)
		}
	}
	if len(staying) > 0 {
		p.note("the file does not list %s, and a node goes only with --remove NAME", list(staying))
	}
	for _, name := range p.w.Remove {
		if p.c.member(name) == nil {
			p.note("the cluster has no node %s to remove", name)
		}
	}
}

func (p *changer) remove(names []string) {
	for _, name := range names {
		question := fmt.Sprintf("%s is drained and removed, which loses its pods' emptyDir data and any pod that has no controller.", name)
		if !p.c.member(name).Answers {
			question = fmt.Sprintf("%s does not answer. It is removed, and its pods are taken for dead.", name)
		}
		p.add(Step{Action: Remove, Title: "Remove " + name, Nodes: []string{name}, Question: question})
	}
}

func (p *changer) rebuild() {
	switch {
	case p.c.Build == p.w.Build && !p.c.Rebuilding:
	case p.w.Rebuild:
		p.add(Step{Action: Rebuild, Title: "Take the cluster to Keelson " + p.w.Build})
	default:
		p.note("the cluster does not wholly run this build of Keelson, %s; --keelson would take it there", p.w.Build)
	}
}

// joinForEtcd brings in the machines to which apply is to move etcd, since it moves it only to nodes.
func (p *changer) joinForEtcd() {
	nodes := slices.DeleteFunc(slices.Clone(p.joining), func(name string) bool { return p.w.host(name).Role != roster.Etcd })
	if len(nodes) == 0 || !p.w.Shape.DedicatedEtcd || p.c.Shape.DedicatedEtcd && p.c.Shape.Events == p.w.Shape.Events {
		return
	}
	if p.w.Upgrades(p.c) {
		p.refuse("etcd cannot move to new machines in the same run as an upgrade; leave kubernetesVersion at %s for one run", p.c.Kubernetes)
	}
	p.add(Step{Action: Join, Title: "Join " + list(nodes) + ", which are to hold etcd", Nodes: nodes, AsWorkers: true})
}

// reconfigure applies the settings before an upgrade, because that is how a flag which the new version refuses is taken out.
func (p *changer) reconfigure() {
	upgrades := p.w.Upgrades(p.c)
	if p.c.Reconfigured {
		p.add(Step{Action: Apply, Title: "Apply the configuration", KeepVersions: upgrades})
	}
	if !upgrades {
		return
	}
	step := Step{Action: Upgrade, Title: "Take Kubernetes to " + p.w.Kubernetes}
	if minor(p.w.Kubernetes) > minor(p.Kubernetes) {
		step.Question = fmt.Sprintf("Only a snapshot leads back from Kubernetes %s.", p.w.Kubernetes)
	}
	p.Kubernetes = p.w.Kubernetes
	p.add(step)
	p.add(Step{Action: Apply, Title: "Apply the file's own versions"})
}

func minor(text string) uint {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return 0
	}
	return parsed.Minor()
}

// changeRoles relies on Promote adding a role and waiting for it, and on Demote taking all away.
func (p *changer) changeRoles() {
	var gains, swaps, losses []Step
	for _, h := range p.w.Hosts {
		m := p.c.member(h.Name)
		if m == nil || h.Machine.Claim == nil {
			continue
		}
		promote := Step{Action: Promote, Title: fmt.Sprintf("Give %s the role %s", h.Name, word(h.Role)), Nodes: []string{h.Name}}
		demote := Step{Action: Demote, Title: "Make " + h.Name + " a worker", Nodes: []string{h.Name},
			Question: h.Name + " is demoted, which deletes its etcd data and its copy of the cluster's keys."}
		others := slices.DeleteFunc(slices.Clone(m.Roles), func(role roster.Role) bool { return role == h.Role })
		switch {
		case h.Role == "":
			if len(others) > 0 || m.Listed || h.Machine.Claim.Server {
				losses = append(losses, demote)
			}
		case h.Role != roster.ControlPlane && len(others) > 0:
			swaps = append(swaps, demote, promote)
		case !slices.Contains(m.Roles, h.Role) || !m.Serving:
			if !slices.Contains(p.joining, h.Name) {
				gains = append(gains, promote)
			}
		case slices.Contains(others, roster.Etcd) && p.w.Shape.DedicatedEtcd:
			p.note("%s has the role etcd beside control-plane, and keeps its member", h.Name)
		}
	}
	p.Steps = slices.Concat(p.Steps, gains, swaps, losses)
}

// replaceKubelets never has two nodes drained: it begins with what an earlier run left cordoned. Servers come before workers.
func (p *changer) replaceKubelets() {
	var resumed, servers, workers []Step
	for _, h := range p.w.Hosts {
		m := p.c.member(h.Name)
		drained := m != nil && m.Drained
		replace := replaceKubelet(h.Name)
		switch differs := h.Machine.Kubelet == Differs; {
		case h.Machine.Claim == nil:
		case drained && !differs:
			p.add(Step{Action: Uncordon, Title: "Uncordon " + h.Name, Nodes: []string{h.Name}})
		case !differs:
		case drained:
			resumed = append(resumed, replace)
		case h.Role != "":
			servers = append(servers, replace)
		default:
			workers = append(workers, replace)
		}
	}
	p.Steps = slices.Concat(p.Steps, resumed, servers, workers)
}
