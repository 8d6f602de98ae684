package upgrade

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const (
	// ConfigMapName is the ConfigMap in kube-system that holds the Record.
	ConfigMapName = "keelson-upgrade"
	// recordKey carries the format's version.
	recordKey = "v1.json"
)

// Record is what the cluster remembers of upgrades. It says what each component has been told, and is written before
// the component is. Whether a step is done is asked of the nodes.
type Record struct {
	// Run names the command that wrote it last, so that an earlier one notices that it has been overtaken.
	Run string `json:"run,omitempty"`
	State
	// Snapshots holds the latest one for each minor version.
	Snapshots []Snapshot `json:"snapshots,omitempty"`
}

// State is the part of a Record that a plan decides.
type State struct {
	// Move and Rebuild are nil unless such an upgrade is under way.
	Move    *Move    `json:"move,omitempty"`
	Rebuild *Rebuild `json:"rebuild,omitempty"`
	// Pins holds versions by component. The stored configuration names a version for every add-on, and so cannot show a pin
	// that equals a default. During a Move it also pins whatever has yet to move, and so cannot show any.
	Pins map[string]string `json:"pins,omitempty"`
}

// Move is a change of versions.
type Move struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Emulates is the minor version that the new programs emulate at first, if they are of the next.
	Emulates string `json:"emulates,omitempty"`
	// Closed is set before any API server is told to stop emulating, and never unset.
	Closed bool `json:"closed,omitempty"`
	// Held means that it has come as far as it can with the window open.
	Held bool     `json:"held,omitempty"`
	Told Versions `json:"told"`
	// Moving lists the components that it has touched, and Unpinned those that are to get their default.
	Moving   []string `json:"moving,omitempty"`
	Unpinned []string `json:"unpinned,omitempty"`
}

// Window returns the minor version to which the cluster can still return, or "".
func (m *Move) Window() string {
	if m == nil || m.Closed {
		return ""
	}
	return m.Emulates
}

// Versions is the part of a configuration that a Move changes.
type Versions struct {
	Kubernetes string `json:"kubernetes"`
	// Components has no Version for one that follows Kubernetes.
	Components map[string]Setting `json:"components"`
}

// Rebuild is a change of Keelson's build.
type Rebuild struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Level is that of From. The controller moves first, and then publishes more than the nodes can do.
	Level int `json:"level"`
	// Told holds the build of each component that it has touched.
	Told map[string]string `json:"told,omitempty"`
}

// Of returns the build that a component is meant to have now.
func (r Rebuild) Of(name string) string { return cmp.Or(r.Told[name], r.From) }

// Snapshot is one that an upgrade took.
type Snapshot struct {
	// Where says where its copies are, and Restore is the command that restores it.
	Where   string `json:"where"`
	Restore string `json:"restore"`
	// Minor is the version of Kubernetes whose data it holds.
	Minor string    `json:"minor"`
	At    time.Time `json:"at"`
}

// WithSnapshot returns the record with a snapshot in place of any other of its minor version.
func (r Record) WithSnapshot(s Snapshot) Record {
	r.Snapshots = append(slices.DeleteFunc(slices.Clone(r.Snapshots), func(other Snapshot) bool { return other.Minor == s.Minor }), s)
	return r
}

// Encode returns the ConfigMap's data.
func (r Record) Encode() map[string]string {
	data, _ := json.Marshal(r) // it cannot fail for this type
	return map[string]string{recordKey: string(data)}
}

// Decode reads the ConfigMap's data.
func Decode(data map[string]string) (Record, error) {
	var r Record
	text, found := data[recordKey]
	if !found && len(data) > 0 {
		return r, fmt.Errorf("ConfigMap %s has no %s, the one format that this build reads\n  use the bootstrap that began the upgrade", ConfigMapName, recordKey)
	}
	if !found {
		return r, nil
	}
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return r, fmt.Errorf("ConfigMap %[1]s is damaged: %[2]w\n  to go by the stored configuration alone: kubectl -n kube-system delete configmap %[1]s", ConfigMapName, err)
	}
	return r, nil
}

// Unfinished is an upgrade that is under way, with the command that finishes it.
type Unfinished struct{ Message, Command string }

// Unfinished describes what is under way.
func (s State) Unfinished() []Unfinished {
	var all []Unfinished
	if m := s.Move; m != nil {
		message := fmt.Sprintf("the change to Kubernetes %s is not finished", m.To)
		if m.Held {
			message = fmt.Sprintf("the upgrade to %s is held: the control plane emulates %s, and can still return to %s", m.To, m.Emulates, m.From)
		}
		all = append(all, Unfinished{message, "bootstrap upgrade --to " + m.To})
	}
	if r := s.Rebuild; r != nil {
		command := "bootstrap upgrade --keelson"
		if r.To == r.From {
			command += " --undo"
		}
		all = append(all, Unfinished{fmt.Sprintf("the change to Keelson %s is not finished", r.To), command})
	}
	return all
}
