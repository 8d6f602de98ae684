// Package status judges a cluster, or one node, from what the API and the nodes say.
package status

import (
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/roster"
)

// Status is the JSON of `bootstrap status`.
type Status struct {
	// Healthy means no problems, and every component ready and served by its DaemonSet.
	Healthy bool `json:"healthy"`
	// RebootSafe means that every node could boot from what is on its disk now.
	RebootSafe bool      `json:"rebootSafe"`
	Problems   []Problem `json:"problems"`
	// Warnings concern what is off the boot path, such as add-ons. They do not affect Healthy.
	Warnings []Problem `json:"warnings"`
	Etcd     Etcd      `json:"etcd"`
	// EventsEtcd is set where Events have an etcd of their own, and that answers.
	EventsEtcd *Etcd  `json:"eventsEtcd,omitempty"`
	Nodes      []Node `json:"nodes"`
	// Snapshots is nil where the stored configuration was not read.
	Snapshots *Snapshots `json:"snapshots,omitempty"`

	// causes are the problems that explain others.
	causes []cause
}

type cause struct {
	Problem
	// caveat goes wherever the remedy goes.
	caveat string
}

// Problem is one thing that is wrong.
type Problem struct {
	Node      string `json:"node"`
	Component string `json:"component"`
	Message   string `json:"message"`
	// Remedy is a shell command line. It is empty when waiting is all there is to do.
	Remedy string `json:"remedy"`
	// Log holds the last words of a program that failed.
	Log []string `json:"log,omitempty"`
}

// Etcd describes the members. It has none when etcd is external.
type Etcd struct {
	Members   []etcd.Member `json:"members"`
	Tolerates int           `json:"tolerates"`
}

// Node is one machine.
type Node struct {
	Name       string        `json:"name"`
	Roles      []roster.Role `json:"roles"`
	Components []Component   `json:"components"`
}

// Server says what kind of pod runs a component.
type Server string

// The values of servedBy.
const (
	DaemonSet  Server = "daemonset"
	Checkpoint Server = "checkpoint"
	Temporary  Server = "temporary"
	None       Server = "none"
)

// Component is one boot-path component on one node.
type Component struct {
	Name     component.Name `json:"name"`
	ServedBy Server         `json:"servedBy"`
	// Revision is the one that serves, and Checkpoint the one that the node would boot.
	Revision   string `json:"revision"`
	Checkpoint string `json:"checkpoint"`
	Ready      bool   `json:"ready"`
	// Contenders is filled in by status --local.
	Contenders []Contender `json:"contenders,omitempty"`
}

// Contender is one pod that could run a component, and what it is doing.
type Contender struct {
	Role     string `json:"role"`
	Revision string `json:"revision,omitempty"`
	State    string `json:"state"`
}

func newStatus() Status {
	return Status{RebootSafe: true, Problems: []Problem{}, Warnings: []Problem{}, Etcd: Etcd{Members: []etcd.Member{}}, Nodes: []Node{}}
}

// Unreachable is the status of a cluster whose API does not answer. Unknown is not healthy.
func Unreachable(err error) Status {
	s := newStatus()
	s.RebootSafe = false
	s.Problems = append(s.Problems, Problem{
		Component: string(component.APIServer),
		Message:   "cannot ask the API: " + err.Error() + "; a master can explain itself without it",
		Remedy:    "bootstrap status --local",
	})
	return s
}

// String gives the fact, the evidence and the next command.
func (p Problem) String() string {
	text := p.Message
	if subject := strings.TrimSpace(p.Node + " " + p.Component); subject != "" {
		text = subject + ": " + text
	}
	for _, line := range p.Log {
		text += "\n  | " + line
	}
	if p.Remedy != "" {
		text += "\n  run: " + p.Remedy
	}
	return text
}

// Headline is the first line of String, for a display of progress.
func (p Problem) Headline() string {
	line, _, _ := strings.Cut(p.String(), "\n")
	return line
}
