// Package role decides how a node follows the roster: when it takes the cluster's keys and an etcd member, and when it
// gives them up. It does no I/O.
package role

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
)

// Observed is all that decides a node's next step.
type Observed struct {
	Node nodestate.Node
	// Servers is empty while the roster is missing, damaged or not yet read.
	Servers      []roster.Server
	HoldsKeys    bool
	Etcd, Events Member
	// Boots says that each component that the node runs has a proven checkpoint. The etcd for Events does not count.
	Boots bool
	// Voters is the proxy's list, as it is on disk.
	Voters []string
	// External says that the API server's proven checkpoint uses an etcd that is not behind the proxy.
	External bool
}

// Member is what the node has of one etcd.
type Member struct {
	// HasData says that the directory holds a member's files, and Runs that a program has them open.
	HasData, Runs bool
	// HasLog says that its log is among those files.
	HasLog bool
	// Boots says that it is ready, and has a proven checkpoint that would start it after a power cut.
	Boots bool
}

// Action is a kind of step.
type Action int

// The actions. All but Wait and Wipe end by writing Step.Node.
const (
	// Wait changes nothing.
	Wait Action = iota
	// Record only writes Step.Node.
	Record
	// Unseal installs the keys from the node's entry, and issues its certificates.
	Unseal
	// Sync makes etcd's files durable.
	Sync
	// Release gives up a member or a role, and is taken only if Confirm agrees.
	Release
	// Erase deletes a removed member's files.
	Erase
	// Wipe deletes the cluster's keys.
	Wipe
)

// Step is the one thing to do next.
type Step struct {
	Action Action
	Node   nodestate.Node
	// Of is the etcd whose files Sync and Erase act on.
	Of component.Name
	// Why explains the step, or says what is being waited for. It is empty when all is settled.
	Why string
	// Problem is what only a person can mend.
	Problem string
}

// Next returns the one change that moves a node toward its entry in the roster.
func Next(o Observed) Step {
	step := nextOfRole(o)
	if step.Action != Wait {
		return step
	}
	if events := nextOfEvents(o); events.Action != Wait || step.Why+step.Problem == "" {
		return events
	}
	return step
}

func nextOfRole(o Observed) Step {
	node, entry := o.Node, roster.Find(o.Servers, o.Node.Name)
	switch {
	case node.Etcd != nil && node.Etcd.Removed && o.Etcd.Runs:
		return Step{Why: "the removed member to stop"}
	case node.Etcd != nil && node.Etcd.Removed:
		if node.Etcd = nil; len(node.Components) == 0 {
			// It no longer is the node that start made.
			node.Components = componentsOf([]roster.Role{roster.ControlPlane})
		}
		return Step{Action: Erase, Node: node, Of: component.Etcd, Why: "deleting the removed member's data"}
	case !node.IsServer() && o.HoldsKeys && (entry == nil || len(entry.Sealed) == 0):
		return Step{Action: Wipe, Why: "deleting the cluster's keys"}
	case len(o.Servers) == 0, entry == nil && !node.IsServer():
		return Step{}
	case entry == nil:
		node = withoutMember(node)
		node.Components = nodestate.WorkerComponents()
		return Step{Action: Release, Node: node, Why: "the node is no longer a server"}
	case entry.Phase == roster.Leaving || len(entry.Roles) == 0 || slices.ContainsFunc(entry.Roles, isUnknown):
		return Step{}
	case !node.IsServer() && len(entry.Sealed) == 0:
		return Step{Problem: "it is listed as a server, but has no keys; " + again(*entry)}
	case !node.IsServer():
		node.Components = componentsOf(entry.Roles)
		return Step{Action: Unseal, Node: node, Why: "installing the cluster's keys"}
	case differs(node, entry.Roles):
		node.Components = componentsOf(entry.Roles)
		if len(dropped(o.Node, node)) > 0 {
			return Step{Action: Release, Node: node, Why: "the node has a smaller role"}
		}
		return Step{Action: Record, Node: node, Why: "the node has a larger role"}
	case node.Etcd == nil:
		return takeMember(o, *entry)
	}
	return followMember(o, *entry)
}

// takeMember starts a member on an empty directory, which is safe only for a learner.
func takeMember(o Observed, entry roster.Server) Step {
	node, member := o.Node, entry.Member
	switch {
	case o.Etcd.HasData && roster.Runs(entry.Roles, component.Etcd) && member != nil:
		return Step{Problem: fmt.Sprintf("%s/member holds another etcd's data; move it away", layout.EtcdData)}
	case member == nil || entry.Address != node.Address:
		return Step{}
	case member.Voter || member.InitialCluster == "":
		return Step{Problem: "its etcd member has run before, and the log is not here; " + again(entry)}
	}
	node.Etcd = &nodestate.Member{ID: member.ID, InitialCluster: member.InitialCluster}
	return Step{Action: Record, Node: node, Why: "starting an etcd learner"}
}

func followMember(o Observed, entry roster.Server) Step {
	node, mine, listed := o.Node, *o.Node.Etcd, entry.Member
	node.Etcd = &mine
	switch {
	case listed == nil && mine.ID == 0 && !roster.HaveMembers(o.Servers):
		// The controller has yet to find the member.
		return Step{}
	case listed != nil && listed.Voter && mine.ID == 0:
		// No later member votes before this node has acknowledged it, so this one is the founder.
		mine.ID = listed.ID
		return Step{Action: Record, Node: node, Why: "noting the member's ID"}
	case listed == nil || listed.ID != mine.ID:
		return Step{Action: Release, Node: withoutMember(node), Why: "the node's etcd member has been removed"}
	case mine.HasRun && entry.Phase == roster.Joining && !o.Boots:
		return Step{Why: "its checkpoints to be proven"}
	case mine.HasRun:
		return Step{}
	case listed.InitialCluster != "" && listed.InitialCluster != mine.InitialCluster:
		mine.InitialCluster = listed.InitialCluster
		return Step{Action: Record, Node: node, Why: "the learner's peers have changed"}
	case !o.Etcd.Boots || !o.Etcd.HasData:
		return Step{Why: "the learner to run from a proven revision"}
	}
	mine.HasRun = true
	return Step{Action: Sync, Node: node, Of: component.Etcd, Why: "the learner has its log"}
}

// Acknowledged returns the member that may be made a voter, because it would come back after a power cut.
func Acknowledged(node nodestate.Node, name component.Name) uint64 {
	if !node.Runs(name) || !node.Member(name).HasRun {
		return 0
	}
	return node.Member(name).ID
}

func withoutMember(node nodestate.Node) nodestate.Node {
	if node.Etcd != nil {
		removed := *node.Etcd
		removed.Removed = true
		node.Etcd = &removed
	}
	return node
}

func isUnknown(role roster.Role) bool {
	return !slices.Contains(roster.Roles(), role)
}

// dropped leaves etcd out, which follows the member instead.
func dropped(before, after nodestate.Node) []component.Name {
	return slices.DeleteFunc(component.BootPath(), func(name component.Name) bool {
		return name.IsEtcd() || !before.Runs(name) || after.Runs(name)
	})
}

func componentsOf(roles []roster.Role) []component.Name {
	return slices.DeleteFunc(component.BootPath(), func(name component.Name) bool { return !roster.Runs(roles, name) })
}

func differs(node nodestate.Node, roles []roster.Role) bool {
	wanted := nodestate.Node{Components: componentsOf(roles)}
	return len(dropped(node, wanted))+len(dropped(wanted, node)) > 0
}

func again(entry roster.Server) string {
	command := "run: bootstrap node demote " + entry.Name + " --yes"
	for _, role := range entry.Roles {
		if command += " && bootstrap node promote " + entry.Name; role != roster.ControlPlane {
			command += " --role " + role.Word()
		}
	}
	return command
}
