package standby

// State is where a checkpoint's manifest is.
type State int

// The states.
const (
	Absent State = iota
	Inactive
	Active
)

func (s State) String() string { return [...]string{"absent", "inactive", "active"}[s] }

// Word is the last thing that the API said about a parent.
type Word int

// What the API can say.
const (
	// Unheard means that the API has not answered since this process began.
	Unheard Word = iota
	// Starting is a parent that has yet to run.
	Starting
	// Wanted is a parent that has run, and is meant to go on running.
	Wanted
	// Gone is a parent that was deleted or evicted, or that no longer asks for a checkpoint.
	Gone
	// Finished is a parent that has done its work.
	Finished
)

// Presence is what the runtime shows of a parent.
type Presence int

// What the runtime can show.
const (
	// Unknown means that the runtime did not answer.
	Unknown Presence = iota
	Running
	// Pausing is a parent that has only just stopped, and that the kubelet may be about to restart.
	Pausing
	Stopped
	// Completed is a parent that has ended, and whose restart policy leaves it so.
	Completed
)

// Observed is all that is known about one checkpoint and its parent.
type Observed struct {
	State  State
	API    Word
	Parent Presence
	// Reachable means that the API's word is current.
	Reachable bool
	// Copyable means that the parent, as it is now, can be made into a checkpoint.
	Copyable bool
	// GraceOver means that the parent has been Gone for the whole grace period.
	GraceOver bool
	// Turn means that the parent is owed an attempt with the host's ports free.
	Turn bool
	// Self marks the checkpoint of a checkpointer, which nobody would be there to activate.
	Self bool
}

// Next returns the state that a checkpoint should be in. It removes one only on the API's current word,
// and activates one only on the runtime's.
func Next(o Observed) State {
	switch {
	case o.State == Absent && (!o.Copyable || o.API != Wanted || o.Parent != Running):
		return Absent
	case o.Reachable && (o.API == Finished || o.API == Gone && o.GraceOver):
		return Absent
	case o.Self:
		return Active
	case o.Parent == Running || o.Parent == Completed || o.API == Finished:
		return Inactive
	case o.Parent == Unknown:
		return o.State
	case o.Turn:
		return Inactive
	case o.Parent == Pausing:
		return o.State
	case o.Reachable && (o.API == Starting || o.API == Gone):
		// Nothing is wrong, so nothing is started. One that is active stays so: the API may depend on it.
		return o.State
	}
	return Active
}
