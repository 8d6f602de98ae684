// Package inspect reads a node's state from its disk and its runtime. It needs no API.
package inspect

import (
	"errors"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/keyring"
	"keelson.dev/keelson/internal/kubelet"
)

// FormatVersion changes only when an older bootstrap would misread a Report.
const FormatVersion = 1

// ErrNoNode means that the machine is not part of a Keelson cluster.
var ErrNoNode = errors.New("this machine is not a Keelson node")

// Report is one node's account of itself. It holds nothing secret.
type Report struct {
	Version    int         `json:"version"`
	Node       string      `json:"node"`
	Components []Component `json:"components"`
	// Worker says that the node has no role, and Remnants name what it still has of an earlier one.
	Worker   bool     `json:"worker,omitempty"`
	Remnants []string `json:"remnants,omitempty"`
	// Hazards are the reasons why the node might not boot from what is on its disk.
	Hazards []Hazard `json:"hazards,omitempty"`
	// Members is empty on a node with no etcd member, and when EtcdError is set.
	Members   []etcd.Member `json:"members,omitempty"`
	EtcdError string        `json:"etcdError,omitempty"`
	// EventsMembers and EventsError are the same for the etcd for Events.
	EventsMembers []etcd.Member `json:"eventsMembers,omitempty"`
	EventsError   string        `json:"eventsError,omitempty"`
	// Kubelet is nil on a node that has no record of its kubelet's settings.
	Kubelet *kubelet.State `json:"kubelet,omitempty"`
	// Front is nil from a build that cannot follow the API's names.
	Front *Front `json:"front,omitempty"`
	// Outbound says why the node has for a while been unable to follow the registry's and the proxy's settings.
	Outbound string `json:"outbound,omitempty"`
	// Ending holds the certificates that somebody should see to.
	Ending []credentials.Certificate `json:"ending,omitempty"`
	// Encryption is nil on a worker, and where the key of Secrets cannot be rotated.
	Encryption *keyring.State `json:"encryption,omitempty"`
}

// Component is the state of one baton.
type Component struct {
	Name       component.Name `json:"name"`
	Ledger     baton.Ledger   `json:"ledger"`
	Note       baton.Note     `json:"note"`
	Contenders []Contender    `json:"contenders"`
	// Template is the DaemonSet's hash of the proven revision's template.
	Template string `json:"template,omitempty"`
	// Copies are the proven revision's Secrets and ConfigMaps.
	Copies []Copy `json:"copies,omitempty"`
}

// Contender adds to what a contender says whether it is there to say it.
type Contender struct {
	baton.Contender
	Running bool `json:"running"`
}

// Copy is a Secret or ConfigMap as a checkpoint has it on disk.
type Copy struct {
	Kind checkpoint.Kind `json:"kind"`
	Name string          `json:"name"`
	Dir  string          `json:"dir"`
	// Changed says that the revision on trial has other data.
	Changed bool `json:"changed,omitempty"`
}

// Hazard is one thing that would stop a boot.
type Hazard struct {
	Component component.Name `json:"component,omitempty"`
	Message   string         `json:"message"`
	Remedy    string         `json:"remedy,omitempty"`
	// Root marks the cause of whatever else is wrong with the component, or with none named, the node.
	Root bool `json:"root,omitempty"`
}

// View returns the component's board, as far as a report has it.
func (c Component) View() baton.View {
	view := baton.View{Ledger: c.Ledger}
	for _, contender := range c.Contenders {
		contender.Alive = contender.Running
		view.Contenders = append(view.Contenders, contender.Contender)
	}
	return view
}

// RebootSafe reports whether the node could boot from what is on its disk now.
func (r Report) RebootSafe() bool { return r.Version == FormatVersion && len(r.Hazards) == 0 }

// Front is what a node has made of the API's names and its endpoint.
type Front struct {
	// Shared and Declared are the names that the node has taken from the cluster, sorted: those of all API servers, and its own.
	Shared   []string `json:"shared"`
	Declared []string `json:"declared,omitempty"`
	// Stale says how the certificate that its API server shows differs from those, and Unknown why it could not be seen.
	Stale   string `json:"stale,omitempty"`
	Unknown string `json:"unknown,omitempty"`
	// Endpoint is the one through which a worker reaches the API.
	Endpoint string `json:"endpoint,omitempty"`
	// Refused says why a worker does not go the way that the cluster asks for, and Down why its endpoint fails it now.
	Refused string `json:"refused,omitempty"`
	Down    string `json:"down,omitempty"`
}

// Readmit says what to do with ReadmitCommand.
const Readmit = "run this on a master, and then on the worker the command that it prints; the worker keeps its name and its data"

// ReadmitCommand begins the way back for a worker that has no certificate with which to ask for another.
func ReadmitCommand(node string) string { return "bootstrap token create --node " + node }
