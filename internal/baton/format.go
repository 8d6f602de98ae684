// Package baton holds the rules that decide which of several pods on a node runs a component.
// They are pure functions of what the contenders and the checkpointer have written down.
package baton

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// The variables through which a container tells baton who it is.
const (
	ComponentVariable = "KEELSON_COMPONENT"
	PodVariable       = "KEELSON_POD_UID"
	RoleVariable      = "KEELSON_ROLE"
	RevisionVariable  = "KEELSON_REVISION"
)

// Role is the kind of pod that a contender is.
type Role string

// The roles.
const (
	Parent     Role = "parent"
	Checkpoint Role = "checkpoint"
	Temporary  Role = "temporary"
)

// Phase is what a contender is doing.
type Phase string

// The phases.
const (
	// Waiting lacks a file or its dependency, and does not contend.
	Waiting Phase = "waiting"
	// Announced could run the program now.
	Announced Phase = "announced"
	// Unready holds the baton, with a program that is starting, ailing or stopping.
	Unready Phase = "unready"
	// Ready holds the baton, with a program that answers.
	Ready Phase = "ready"
)

// Instant is a time since the machine booted. Unlike the wall clock it never jumps.
type Instant time.Duration

// Sub returns the time from earlier to t.
func (t Instant) Sub(earlier Instant) time.Duration { return time.Duration(t - earlier) }

// Contender is what one baton process says about itself.
type Contender struct {
	Role Role `json:"role"`
	// Key tells contenders of one role apart: a parent's pod UID, or a checkpoint's revision.
	Key string `json:"key"`
	// Revision is, for a parent, that of the last grant it used.
	Revision string `json:"revision,omitempty"`
	Phase    Phase  `json:"phase"`
	// Since is when the phase began.
	Since      Instant `json:"since"`
	WaitingFor string  `json:"waitingFor,omitempty"`
	// Excused says that the holder is unready for lack of its peers, which no other revision would mend.
	Excused bool `json:"excused,omitempty"`
	// TookAt is when it last took the baton, and StartUp how long the program then took to become ready.
	TookAt  Instant       `json:"tookAt,omitempty"`
	StartUp time.Duration `json:"startUp,omitempty"`
	// A parent answers each grant: Accepted if it sees the grant's inputs, and Stale if not.
	Accepted string `json:"accepted,omitempty"`
	Stale    string `json:"stale,omitempty"`
	// Spent is the last grant that it used, or that it waited out because the parent never came.
	Spent string `json:"spent,omitempty"`
	// Strikes counts its recent failures, up to maxStrikes.
	Strikes int   `json:"strikes,omitempty"`
	Last    *Exit `json:"last,omitempty"`
	// Overran is the last deadline that a start ran into, if none has finished since.
	Overran time.Duration `json:"overran,omitempty"`

	// Alive comes from a lock, never from the file: a dead contender's last words stay readable.
	Alive bool `json:"-"`
}

// ID names the contender among those for one baton.
func (c Contender) ID() string { return string(c.Role) + "." + c.Key }

// Holds reports whether the contender has the baton.
func (c Contender) Holds() bool { return c.Alive && (c.Phase == Unready || c.Phase == Ready) }

// Exit records how a contender's last spell with the baton ended.
type Exit struct {
	At Instant `json:"at"`
	// Failed is false if it was asked to stop, or if its dependency was down.
	Failed bool     `json:"failed"`
	Reason string   `json:"reason"`
	Log    []string `json:"log,omitempty"`
	// Overran is the deadline that ended it, if one did.
	Overran time.Duration `json:"overran,omitempty"`
}

// Grant lets one parent make one attempt.
type Grant struct {
	ID       string  `json:"id"`
	Pod      string  `json:"pod"`
	Revision string  `json:"revision"`
	At       Instant `json:"at"`
	// StartUp is how long the holder took to become ready, from which the parent's deadline follows.
	StartUp time.Duration `json:"startUp,omitempty"`
	// Proof is how long the revision has to work before it is proven.
	Proof  time.Duration `json:"proof,omitempty"`
	Inputs []Input       `json:"inputs,omitempty"`
}

// Input is a file or a variable that came from a Secret or a ConfigMap.
type Input struct {
	File     string `json:"file,omitempty"`
	Variable string `json:"variable,omitempty"`
	SHA256   string `json:"sha256"`
}

// Digest returns the hash that an Input holds.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Ledger holds the verdicts on one component's revisions. It is the only part that outlasts a boot.
type Ledger struct {
	// Proven is the last revision that served well here.
	Proven string `json:"proven,omitempty"`
	// Trial is the revision that has yet to prove itself, and Granted says whether it has had a grant.
	Trial   string `json:"trial,omitempty"`
	Granted bool   `json:"granted,omitempty"`
	// Retired is the proven revision before this one. Recalled makes it a contender again.
	Retired  string `json:"retired,omitempty"`
	Recalled bool   `json:"recalled,omitempty"`
	// Failure is the last attempt of an unproven revision that stood down.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure is the verdict on one parent's attempt.
type Failure struct {
	Revision string `json:"revision"`
	// Pod is the parent's UID. It is empty when the operator withdrew the revision, from every pod.
	Pod    string   `json:"pod,omitempty"`
	Reason string   `json:"reason"`
	Log    []string `json:"log,omitempty"`
}

// Bars reports whether the pod has used up its attempt at the revision.
func (l Ledger) Bars(pod, revision string) bool {
	f := l.Failure
	return f != nil && f.Revision == revision && revision != l.Proven && (f.Pod == pod || f.Pod == "")
}

// Note is what the checkpointer has to say about a component's parent. Only people read it.
type Note struct {
	Pod      string `json:"pod,omitempty"`
	PodUID   string `json:"podUID,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Obstacle says why the parent's revision cannot be tried at all.
	Obstacle string `json:"obstacle,omitempty"`
	// WaitingFor says what comes before the next step.
	WaitingFor string `json:"waitingFor,omitempty"`
}
