package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/zones"
)

// shapeWarnings says where the cluster is weaker than its shape suggests.
func (c Cluster) shapeWarnings() []Problem {
	var warnings []Problem
	var all, voters []string
	for _, node := range c.Nodes {
		all = append(all, node.Labels[corev1.LabelTopologyZone])
		if roster.Lends(&node) {
			warnings = append(warnings, Problem{
				Node: node.Name, Component: string(component.Etcd), Remedy: "bootstrap token create --role etcd",
				Message: fmt.Sprintf("etcd is to be dedicated, and this master keeps its member until %d nodes with the etcd role vote", max(1, c.EtcdNodes)),
			})
		}
	}
	names := map[string][]string{}
	for _, voter := range c.Voters() {
		var zone string
		if node := c.Node(voter.Name); node != nil {
			zone = node.Labels[corev1.LabelTopologyZone]
		}
		voters, names[zone] = append(voters, zone), append(names[zone], voter.Name)
	}
	for _, zone := range zones.Fatal(voters, all) {
		warnings = append(warnings, Problem{
			Component: string(component.Etcd),
			Message:   fmt.Sprintf("losing zone %s (%s) would cost etcd its quorum; spread its voters over three zones", zone, strings.Join(names[zone], ", ")),
		})
	}
	return warnings
}

// Misplaced returns the first reason why the servers do not yet have just the members that the shape asks for, or nil.
// It passes over the refusals that are expected.
func (c Cluster) Misplaced(expected func(membership.Refusal) bool) *Problem {
	if pending := slices.DeleteFunc(membership.Pending(c.Membership()), expected); len(pending) > 0 {
		// A refusal comes first, since it is what the others wait for.
		first := pending[max(0, slices.IndexFunc(pending, func(r membership.Refusal) bool { return r.Remedy != "" }))]
		return &Problem{Message: first.Reason, Remedy: first.Remedy}
	}
	for _, server := range c.Servers {
		answer := c.Answers[server.Name]
		for _, name := range []component.Name{component.Etcd, component.Events} {
			runs := slices.ContainsFunc(answer.Report.Components, func(state inspect.Component) bool { return state.Name == name })
			if answer.Err != nil || runs != c.Runs(server.Roles, name) {
				return &Problem{Node: server.Name, Component: string(name), Message: "the node has yet to show that it follows the roster"}
			}
		}
	}
	return nil
}
