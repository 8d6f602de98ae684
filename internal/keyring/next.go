package keyring

import (
	"cmp"
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/roster"
)

// Server is what one server says about its key. The zero value shows nothing.
type Server struct {
	Name  string       `json:"-"`
	Phase roster.Phase `json:"-"`
	// Silent says why it gave no answer.
	Silent string `json:"-"`

	File State `json:"file"`
	// Obstacle says why its key cannot be rotated as it is set up, and Remedy is a command for that, if there is one.
	Obstacle string `json:"obstacle,omitempty"`
	Remedy   string `json:"remedy,omitempty"`
	// NoAPI is set on a server that only keeps the file. Otherwise Loaded is the hash of the file that its API server
	// uses, or Unknown says why that cannot be told.
	NoAPI   bool   `json:"noAPI,omitempty"`
	Loaded  string `json:"loaded,omitempty"`
	Unknown string `json:"unknown,omitempty"`
	// Drained says that no write which it encrypted before it loaded that file can still reach etcd.
	Drained bool `json:"drained,omitempty"`
	// Behind says why its etcd member may lack what a quorum has. That member's data would go on needing the old key.
	Behind string `json:"behind,omitempty"`
	// Copies are places on its disk that hold earlier keys, and that no rotation touches.
	Copies []string `json:"copies,omitempty"`
}

// Census is what etcd held, at a time after the servers had answered.
type Census struct {
	Secrets int `json:"secrets"`
	// Stale names as NAMESPACE/NAME those that the first key did not encrypt.
	Stale []string `json:"stale,omitempty"`
}

// Cluster is all that decides the next step.
type Cluster struct {
	Servers []Server
	// Census is nil until a step has asked for it.
	Census *Census
}

// Action is a kind of step.
type Action int

// The actions.
const (
	// Refuse changes nothing, and neither does Wait.
	Refuse Action = iota
	Wait
	// Lead has Step.Node make the next version of its file. It must be taken only while the roster is as it was observed.
	Lead
	// Copy gives Step.Node the file of Step.From.
	Copy
	// Count asks Step.Node for the Census, and decides again.
	Count
	// Rewrite writes the stale Secrets through the API.
	Rewrite
	Done
)

// Stage is the part of a rotation that a step belongs to.
type Stage int

// The stages, in their order.
const (
	Adding Stage = iota + 1
	Switching
	Rewriting
	Retiring
)

// Step is the one thing to do next.
type Step struct {
	Action     Action
	Stage      Stage
	Node, From Server
	// Why is what is refused or waited for, and Remedy the next command.
	Why, Remedy string
	// Passing marks a refusal that may end by itself.
	Passing bool
}

// Goal returns the generation at which a run ends: that of a rotation which is under way, or else the next.
func Goal(servers []Server) (generation int, resumed bool) {
	foremost := foremostOf(servers).File
	if foremost.Phase() != Settled || slices.ContainsFunc(servers, func(s Server) bool { return s.File.Rank() < foremost.Rank() }) {
		return foremost.Generation(), true
	}
	return foremost.Generation() + 1, false
}

func foremostOf(servers []Server) Server {
	return slices.MaxFunc(servers, func(a, b Server) int { return cmp.Compare(a.File.Rank(), b.File.Rank()) })
}

// Next returns the one step toward the goal. No server writes with a key before every API server has loaded it and every
// disk has it, and no key goes while a Secret needs it. So the servers' files differ by one version at most.
func Next(c Cluster, goal int) Step {
	if refusal, refused := Refusal(c.Servers); refused {
		return refusal
	}
	lead := foremostOf(c.Servers)
	phase := lead.File.Phase()
	stage := map[Phase]Stage{Staged: Adding, Promoted: Switching, Settled: Retiring}[phase]
	if i := slices.IndexFunc(c.Servers, func(s Server) bool { return s.File.Rank() < lead.File.Rank() }); i >= 0 {
		return Step{Action: Copy, Stage: stage, Node: c.Servers[i], From: lead}
	}
	switch {
	case phase == Settled && lead.File.Generation() >= goal:
		// Nothing depends on when the API servers forget a key that no Secret needs.
		return Step{Action: Done, Stage: Retiring}
	case phase == Settled:
		return Step{Action: Lead, Stage: Adding, Node: lead}
	}
	apis := slices.DeleteFunc(slices.Clone(c.Servers), func(s Server) bool { return s.NoAPI })
	if i := slices.IndexFunc(apis, func(s Server) bool { return s.Loaded != s.File.Hash }); i >= 0 {
		return Step{Action: Wait, Stage: stage, Node: apis[i], Why: "the API server of " + apis[i].Name + " to load its file, which it reads once a minute"}
	}
	if phase == Staged {
		return Step{Action: Lead, Stage: Switching, Node: lead}
	}
	switch i := slices.IndexFunc(apis, func(s Server) bool { return !s.Drained }); {
	case i >= 0:
		return Step{Action: Wait, Stage: Rewriting, Node: apis[i], Why: "the writes that " + apis[i].Name + " began with the old key to end"}
	case c.Census == nil:
		return Step{Action: Count, Stage: Rewriting, Node: apis[0]}
	case c.Census.Secrets == 0:
		// The cluster has a Secret of its own, so that was the wrong place to look.
		return Step{Why: apis[0].Name + " finds no Secret in etcd, and so cannot tell which key they need", Remedy: "bootstrap status"}
	case len(c.Census.Stale) > 0:
		return Step{Action: Rewrite, Stage: Rewriting}
	}
	return Step{Action: Lead, Stage: Retiring, Node: lead}
}

// Refusal returns why no step may be taken, if none may.
func Refusal(servers []Server) (_ Step, refused bool) {
	passing := func(format string, args ...any) (Step, bool) {
		return Step{Why: fmt.Sprintf(format, args...), Remedy: "bootstrap status", Passing: true}, true
	}
	for _, s := range servers {
		switch {
		case s.Phase != roster.Serving:
			return passing("%s is %s", s.Name, s.Phase)
		case s.Obstacle != "":
			return Step{Why: s.Name + ": " + s.Obstacle, Remedy: s.Remedy}, true
		case s.Silent != "" || len(s.File.Keys) == 0:
			return passing("%s does not answer, and could not read Secrets on its return: %s\n  bring it back, or remove it", s.Name, s.Silent)
		case s.Behind != "":
			return passing("the etcd member of %s does not serve, and its data would be left with no key: %s", s.Name, s.Behind)
		case !s.NoAPI && s.Loaded == "":
			return passing("the API server of %s does not say which keys it has: %s", s.Name, s.Unknown)
		}
	}
	if !slices.ContainsFunc(servers, func(s Server) bool { return !s.NoAPI }) {
		return passing("the list of servers has no API server")
	}
	lead := foremostOf(servers)
	for _, s := range servers {
		same := s.File.Rest == lead.File.Rest && slices.Equal(s.File.Keys, lead.File.Keys)
		if !same && !lead.File.Follows(s.File) {
			return Step{Why: fmt.Sprintf("%s and %s have different keys or providers, and no rotation made them so\n  %[1]s has %[3]v, and %[2]s has %[4]v"+
				"\n  give every server the same file, with each key that a Secret may need", lead.Name, s.Name, lead.File.Keys, s.File.Keys)}, true
		}
	}
	return Step{}, false
}
