package roster

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
)

// ProgressAnnotation is where a node's checkpointer writes its Progress, on its own Node.
const ProgressAnnotation = "keelson.dev/progress"

// Progress is how far a node has followed the roster.
type Progress struct {
	// Member is the etcd member whose log the node has on record. No learner is promoted before that.
	Member uint64 `json:"member,string,omitempty"`
	// Events is the same for the etcd for Events, and EventsLost a member of that whose log the node lacks.
	Events     uint64 `json:"events,string,omitempty"`
	EventsLost uint64 `json:"eventsLost,string,omitempty"`
	// Voters is the list of etcd's voters on the node's disk, with commas between them.
	Voters string `json:"voters,omitempty"`
	// External says that the node's API server would boot on an etcd that is not behind the proxy.
	External bool `json:"external,omitempty"`
	// Boots says that all that the server runs has a proven checkpoint. No server counts as serving before that.
	Boots bool `json:"boots,omitempty"`
	// Problem says why the node cannot take its role, or give it up.
	Problem string `json:"problem,omitempty"`
}

// ProgressOf reads a Node's annotation. One that is missing or damaged shows no progress.
func ProgressOf(node *corev1.Node) Progress {
	var progress Progress
	if json.Unmarshal([]byte(node.Annotations[ProgressAnnotation]), &progress) != nil {
		return Progress{}
	}
	return progress
}
