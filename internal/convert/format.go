// Package convert is a node's part in bootstrap eject.
//
// The work stops the API server through which it was asked for, and then the checkpointer that was asked.
// So that checkpointer copies itself to the host, where a service does the work, and takes it up again after a boot.
package convert

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/layout"
)

// Subcommand is the checkpointer's, which reads a Request and prints an Answer.
const Subcommand = "eject"

// FormatVersion changes only when an older build would misread a Request or an Answer.
const FormatVersion = 1

// Annotation is on a Node from its conversion until Keelson is gone from it.
// bootstrap gives it the value Converted, and after that only the node changes it.
const Annotation = "keelson.dev/eject"

// The service on the host, and where it keeps its program and its state.
const (
	Unit     = "keelson-eject.service"
	UnitPath = "/etc/systemd/system/" + Unit
	UnitLink = "/etc/systemd/system/multi-user.target.wants/" + Unit
	dir      = layout.Lib + "/eject"
)

// Verb is what a Request asks for.
type Verb string

// The verbs. Each is safe to repeat.
const (
	// Check changes nothing.
	Check  Verb = "check"
	Begin  Verb = "begin"
	Look   Verb = "look"
	Remove Verb = "remove"
)

// Request is what bootstrap asks of a node.
type Request struct {
	Version int   `json:"version"`
	Verb    Verb  `json:"verb"`
	Order   Order `json:"order,omitzero"`
}

// Order is what a node needs to know for its conversion.
type Order struct {
	// Run tells a request that is repeated from a new attempt.
	Run     string `json:"run"`
	Cluster string `json:"cluster"`
	// Server is the host:port at which a node with no API server of its own reaches the API.
	Server string `json:"server"`
	// Endpoint says that Server is a name or a load balancer, and not one master.
	Endpoint  bool                                      `json:"endpoint,omitempty"`
	Templates map[component.Name]corev1.PodTemplateSpec `json:"templates,omitempty"`
}

// Phase is how far a node has come. The zero value is a node of Keelson's.
type Phase string

// The phases. A node goes from Converting either to Converted, or through Undoing to Failed, where it is Keelson's again.
const (
	Converting Phase = "converting"
	Converted  Phase = "converted"
	Undoing    Phase = "undoing"
	Failed     Phase = "failed"
	Removing   Phase = "removing"
)

// Answer is a node's reply.
type Answer struct {
	Phase Phase `json:"phase,omitempty"`
	// Detail says what the node is waiting for, or why it failed.
	Detail string `json:"detail,omitempty"`
	// Refusal is a reason that asking again does not change.
	Refusal string  `json:"refusal,omitempty"`
	Preview Preview `json:"preview,omitzero"`
}

// Preview is what a Check has found. It holds nothing secret.
type Preview struct {
	Components map[component.Name]kubeadm.Component `json:"components,omitempty"`
	// Kubelet is the node's config.yaml, as it will be.
	Kubelet []byte   `json:"kubelet"`
	CA      []byte   `json:"ca"`
	Names   []string `json:"names,omitempty"`
	// ServingUntil is when the kubelet's serving certificate expires.
	ServingUntil time.Time `json:"servingUntil,omitzero"`
	// Checkpoints are those of pods that asked for one, and Kept the files in Keelson's directory that stay.
	Checkpoints []string `json:"checkpoints,omitempty"`
	Kept        []string `json:"kept,omitempty"`
}
