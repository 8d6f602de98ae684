package role

import (
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
)

// nextOfEvents follows the node's member of the etcd for Events. Events last an hour and the cluster can do without them,
// so the roster alone decides, and data that no member owns is deleted.
func nextOfEvents(o Observed) Step {
	node, listed := o.Node, listedEvents(o)
	switch {
	case !node.Runs(component.Events) && (node.Events != nil || o.Events.HasData) && o.Events.Runs:
		return Step{Why: "the removed member for Events to stop"}
	case !node.Runs(component.Events) && (node.Events != nil || o.Events.HasData):
		node.Events = nil
		return Step{Action: Erase, Node: node, Of: component.Events, Why: "deleting the data of the removed member for Events"}
	case len(o.Servers) == 0, node.Events == nil && (listed == nil || listed.InitialCluster == "" || !node.IsServer()):
		return Step{}
	case node.Events == nil:
		node.Events = &nodestate.Member{ID: listed.ID, InitialCluster: listed.InitialCluster, Founding: listed.Founding}
		return Step{Action: Record, Node: node, Why: "starting a member for Events"}
	}
	mine := *node.Events
	node.Events = &mine
	switch {
	case !isListed(mine, listed):
		mine.Removed = true
		return Step{Action: Record, Node: node, Why: "the node's member for Events has been removed"}
	case mine.HasRun:
		return Step{}
	case mine.ID != listed.ID:
		mine.ID = listed.ID
		return Step{Action: Record, Node: node, Why: "noting the ID of the member for Events"}
	case listed.InitialCluster != "" && listed.InitialCluster != mine.InitialCluster:
		mine.InitialCluster = listed.InitialCluster
		return Step{Action: Record, Node: node, Why: "the peers of the learner for Events have changed"}
	case mine.ID == 0 || !o.Events.Boots || !o.Events.HasData:
		return Step{Why: "the member for Events to run from a proven revision"}
	}
	mine.HasRun = true
	return Step{Action: Sync, Node: node, Of: component.Events, Why: "the member for Events has its log"}
}

func listedEvents(o Observed) *roster.Member {
	if entry := roster.Find(o.Servers, o.Node.Name); entry != nil {
		return entry.Events
	}
	return nil
}

func isListed(mine nodestate.Member, listed *roster.Member) bool {
	if listed != nil && mine.ID == 0 {
		return listed.Founding == mine.Founding
	}
	return listed != nil && listed.ID == mine.ID
}

// lostEvents returns the listed member for Events that the node can never run, so that it gets another.
func lostEvents(o Observed) uint64 {
	listed, mine := listedEvents(o), o.Node.Events
	switch {
	case listed == nil:
	case mine == nil && listed.InitialCluster == "", mine != nil && isListed(*mine, listed) && mine.HasRun && !o.Events.HasLog:
		return listed.ID
	}
	return 0
}

// Progress returns what the node tells the controller.
func Progress(o Observed, step Step) roster.Progress {
	return roster.Progress{
		Member: Acknowledged(o.Node, component.Etcd), Events: Acknowledged(o.Node, component.Events), EventsLost: lostEvents(o),
		Voters: strings.Join(o.Voters, ","), Boots: o.Boots, External: o.External, Problem: step.Problem,
	}
}
