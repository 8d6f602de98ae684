package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

// settled stands for how long labels and phases have been as they are. Only the controller knows,
// and the question here is what it will say once they have settled.
const settled = time.Hour

// Membership returns the cluster as the controller would see it. It needs the servers' answers.
func (c Cluster) Membership() membership.Cluster {
	m := membership.Cluster{Servers: c.Servers, Shape: c.Shape, EtcdNodes: c.EtcdNodes, TaintedMasters: c.MastersTainted}
	m.Members, m.EventsMembers = forMembership(c.Members()), forMembership(c.membersOf(component.Events))
	for _, node := range c.Nodes {
		answer := c.Answers[node.Name]
		n := membership.NodeOf(&node)
		n.ServesAPI, n.RolesFor, n.PhaseFor = answer.Err == nil && slices.ContainsFunc(answer.Report.Components, servesAPI), settled, settled
		m.Nodes = append(m.Nodes, n)
	}
	for _, record := range c.Records {
		i := slices.IndexFunc(m.Nodes, func(n membership.Node) bool { return n.Name == record.Name })
		if i < 0 {
			i, m.Nodes = len(m.Nodes), append(m.Nodes, membership.Node{Name: record.Name, RolesFor: settled, PhaseFor: settled})
		}
		node := &m.Nodes[i]
		node.Key, node.Address, node.Hostname = record.Key, record.Address, record.Hostname
		node.Pending, node.Remove = record.Pending, record.Remove
	}
	return m
}

func forMembership(listed []etcd.Member) (members []membership.Member) {
	for _, m := range listed {
		members = append(members, m.ForMembership())
	}
	return members
}

func servesAPI(state inspect.Component) bool {
	return state.Name == component.APIServer && componentOf(state).Ready
}

// membershipProblems gives for each node the first reason why it is not what its labels and its record ask.
func (c Cluster) membershipProblems() []Problem {
	var problems []Problem
	m := c.Membership()
	pending := membership.Pending(m)
	for _, name := range c.Names() {
		if problem, found := c.membershipProblem(m, pending, name); found {
			problem.Node = name
			problems = append(problems, problem)
		}
	}
	for _, refusal := range pending {
		if !slices.Contains(c.Names(), refusal.Node) {
			problems = append(problems, Problem{Node: refusal.Node, Message: refusal.Reason, Remedy: refusal.Remedy})
		}
	}
	return problems
}

func (c Cluster) membershipProblem(m membership.Cluster, pending []membership.Refusal, name string) (Problem, bool) {
	node, server := c.Node(name), roster.Find(c.Servers, name)
	problem, found := Problem{}, false
	if i := slices.IndexFunc(pending, func(r membership.Refusal) bool { return r.Node == name }); i >= 0 {
		problem, found = Problem{Message: pending[i].Reason, Remedy: pending[i].Remedy}, true
	}
	lost := c.lostRoles(name)
	switch {
	case c.IsRemoved(name) || server != nil && server.Phase == roster.Leaving:
	case node == nil:
		return Problem{
			Message: "its Node was deleted, so its checkpoints serve; a kubelet registers again only when it is restarted, so run this on the node",
			Remedy:  fmt.Sprintf("systemctl restart kubelet && kubectl wait --for=create node/%s --timeout=2m && %s", name, c.relabel([]string{name})),
		}, true
	case len(lost) > 0:
		message := "the label " + lost[0].Label() + " was removed, so its checkpoints serve"
		if found && len(c.Servers) > 1 {
			message += "; " + problem.Message
		}
		// The labels go back together, or the last node without one would be taken for a demotion.
		unlabelled := slices.DeleteFunc(c.Names(), func(other string) bool { return !c.awaitsLabel(other) })
		return Problem{Message: message, Remedy: c.relabel(unlabelled)}, true
	}
	if node != nil && roster.ProgressOf(node).Problem != "" {
		problem.Message, problem.Remedy, _ = strings.Cut(roster.ProgressOf(node).Problem, "; run: ")
		return problem, true
	}
	return problem, found
}

// IsRemoved reports whether the node's removal has been asked for.
func (c Cluster) IsRemoved(name string) bool {
	for _, record := range c.Records {
		if record.Name == name {
			return record.Remove
		}
	}
	return false
}

// lostRoles returns the roles that the roster gives a node, and its labels do not.
func (c Cluster) lostRoles(name string) []roster.Role {
	server, node := roster.Find(c.Servers, name), c.Node(name)
	if server == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(server.Roles), func(role roster.Role) bool {
		return node != nil && slices.Contains(roster.RolesOf(node), role)
	})
}

func (c Cluster) awaitsLabel(name string) bool {
	return len(c.lostRoles(name)) > 0 && c.Node(name) != nil && !c.IsRemoved(name) && roster.Find(c.Servers, name).Phase != roster.Leaving
}

// relabel returns the command that gives servers their lost labels back.
func (c Cluster) relabel(names []string) string {
	var commands []string
	for _, role := range roster.Roles() {
		nodes := strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(c.lostRoles(name), role) }), " ")
		if nodes == "" {
			continue
		}
		commands = append(commands, fmt.Sprintf("kubectl label node %s %s=", nodes, role.Label()))
		if c.MastersTainted && role == roster.ControlPlane {
			commands = append(commands, fmt.Sprintf("kubectl taint node %s %s:NoSchedule --overwrite", nodes, role.Label()))
		}
	}
	return strings.Join(commands, " && ")
}

// onlyIfDead ends every message whose remedy is to replace the node.
const onlyIfDead = "; the first choice is to bring it back, and if it runs, `bootstrap status --local` there says what is wrong; " +
	"only if it is dead or wiped, free its name and join it again with the command that this prints"

// silence explains a node that gave no report. It is down only if the cluster has also lost its kubelet or its member.
func (c Cluster) silence(name string, err error) (_ Problem, isDown bool) {
	if lockout, isLockout := errors.AsType[*Lockout](err); isLockout {
		return lockout.Problem(name), false
	}
	node := c.Node(name)
	isDown = c.MemberIsSilent(name) || node != nil && !kube.IsReady(node)
	if !isDown || len(c.Names()) == 1 || membership.CanLeave(c.Membership(), name) != nil {
		return Problem{
			Node: name, Message: fmt.Sprintf("its state is unknown: %v; on the node itself, ask without the API", err), Remedy: "bootstrap status --local",
		}, false
	}
	var roles []roster.Role
	if server := roster.Find(c.Servers, name); server != nil {
		roles = server.Roles
	}
	return Problem{
		Node: name, Remedy: replace(name, roles),
		Message: fmt.Sprintf("it is down, and its state is unknown: %v%s", err, onlyIfDead),
	}, true
}

// Unfinished returns why a server does not yet do all that its roles ask, from its DaemonSets and with proven checkpoints, or nil.
func (c Cluster) Unfinished(name string) *Problem {
	node, server := c.Node(name), roster.Find(c.Servers, name)
	judged := Of(c)
	// What concerns no component, such as a kubelet that is not enabled, has nothing to do with the role.
	problems := slices.Concat(c.membershipProblems(), slices.DeleteFunc(judged.Problems, func(p Problem) bool { return p.Component == "" }))
	if i := slices.IndexFunc(problems, func(p Problem) bool { return p.Node == name }); i >= 0 {
		return &problems[i]
	}
	waiting := func(message string) *Problem { return &Problem{Node: name, Message: message} }
	answer := c.Answers[name]
	switch {
	case node == nil || server == nil || !slices.Equal(server.Roles, roster.RolesOf(node)):
		return waiting("the controller has yet to give it its role")
	case server.Phase != roster.Serving:
		return waiting("it is " + string(server.Phase))
	case answer.Err != nil:
		return waiting("it does not answer: " + answer.Err.Error())
	}
	for _, wanted := range component.BootPath() {
		switch {
		case !c.Runs(server.Roles, wanted):
		case !slices.ContainsFunc(answer.Report.Components, func(state inspect.Component) bool { return state.Name == wanted }):
			return waiting("it does not run " + string(wanted) + " yet")
		case wanted == component.Etcd && !slices.ContainsFunc(judged.Etcd.Members, func(m etcd.Member) bool { return m.Name == name && !m.Learner }):
			return waiting("its etcd member does not vote yet")
		}
	}
	return nil
}
