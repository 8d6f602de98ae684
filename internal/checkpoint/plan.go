package checkpoint

import (
	"slices"
	"time"

	"keelson.dev/keelson/internal/baton"
)

const (
	// MinimumProof is how long a revision must work before it replaces a proven one.
	MinimumProof = 10 * time.Second
	// disproof is how long a ready revision may fail at real work before it stands down.
	disproof = 6 * time.Second
	// grantLife is how long a parent has to use its grant.
	grantLife = 10 * time.Second
	// ailing is how long a holder is unready before it no longer counts as merely starting.
	ailing = 15 * time.Second
	// slowStart is how long a start may take on a loaded machine before the same revision's parent is tried instead.
	slowStart = 3 * time.Minute
	// recallAfter is how long nobody serves before the retired checkpoint is brought back.
	recallAfter = time.Minute
)

// Parent is a component's DaemonSet pod on this node.
type Parent struct {
	UID string
	// Revision is empty when the pod cannot be checkpointed or is refused.
	Revision string
}

// Evidence is the record of real work asked of the present holder. The zero value shows nothing.
type Evidence struct {
	Works bool
	// For is how long it has worked, or failed, without a break.
	For     time.Duration
	Problem string
}

// Observed is all that decides the next step for one component on one node.
type Observed struct {
	baton.View
	// Parent is nil when there is none, or the API has not said.
	Parent   *Parent
	Evidence Evidence
	// Busy names what must be over before a ready holder is disturbed. It is empty when the node is calm.
	Busy string
	// UnservedFor is how long there has been no ready holder although the dependency was up.
	UnservedFor time.Duration
	// Recallable says that the retired checkpoint is of the proven one's minor version.
	Recallable bool
}

// Action is a kind of step.
type Action int

// The actions. Each is one write.
const (
	// Wait changes nothing.
	Wait Action = iota
	// Record writes Step.Ledger.
	Record
	// Grant lets the parent make an attempt.
	Grant
	// Revoke removes the grant.
	Revoke
	// Replace deletes a parent that has outdated data, so that the DaemonSet makes another.
	Replace
)

// Step is the one thing to do next.
type Step struct {
	Action Action
	Ledger baton.Ledger
	// Why explains the step, or says what is being waited for. It is empty when all is settled.
	Why string
	// TakesTurn means that, of several masters, only the one whose turn it is may take this step.
	TakesTurn bool
}

func record(ledger baton.Ledger, why string) Step {
	return Step{Action: Record, Ledger: ledger, Why: why}
}

// Next returns the one change that moves a component toward its parent serving a proven revision.
// It never makes a revision the proven one unless that revision holds the baton, works, and has a checkpoint
// standing by; and nothing else ever takes the proven one away.
func Next(o Observed) Step {
	for _, rule := range []func(Observed) Step{rebuildLedger, closeAttempt, judgeHolder, recall, followParent, offerBaton} {
		if step := rule(o); step.Action != Wait || step.Why != "" {
			return step
		}
	}
	return Step{}
}

// NeedsEvidence reports whether Next would look at Observed.Evidence, which costs writes to the cluster.
func NeedsEvidence(o Observed) bool {
	holder := o.Holder()
	awaitsTrial := o.Parent != nil && o.Parent.Revision != o.Ledger.Proven && o.Ledger.Proven != "" &&
		o.StandsBy(o.Parent.Revision) && !o.Ledger.Bars(o.Parent.UID, o.Parent.Revision)
	return holder.Phase == baton.Ready && (onTrial(o, holder) || awaitsTrial)
}

func onTrial(o Observed, holder baton.Contender) bool {
	l := o.Ledger
	if holder.Role == baton.Parent && (!o.Attempting(holder) || l.Bars(holder.Key, holder.Revision)) {
		return false
	}
	return holder.Revision != "" && (holder.Revision == l.Trial || holder.Revision == l.Retired && l.Recalled)
}

// rebuildLedger trusts whichever revision turns out to serve, when both copies of the verdicts are gone.
func rebuildLedger(o Observed) Step {
	if !o.LedgerLost {
		return Step{}
	}
	if holder := o.Holder(); holder.Phase == baton.Ready && o.StandsBy(holder.Revision) {
		return record(baton.Ledger{Proven: holder.Revision}, "the verdicts were lost, and this revision serves")
	}
	for _, c := range o.Contenders {
		if c.Role == baton.Checkpoint && c.Alive && o.Holder().Phase != baton.Ready {
			return Step{Why: "a checkpoint to serve, since the verdicts were lost"}
		}
	}
	return Step{}
}

// closeAttempt takes back a grant that is used up or of no use, after recording a failure.
func closeAttempt(o Observed) Step {
	if o.Grant == nil {
		return Step{}
	}
	grant, ledger := *o.Grant, o.Ledger
	parent := o.Find(baton.Parent, grant.Pod)
	barred := ledger.Bars(grant.Pod, grant.Revision)
	switch {
	case barred:
		return Step{Action: Revoke, Why: "the revision has stood down"}
	case o.Attempting(parent):
		return Step{}
	case parent.Spent == grant.ID:
		// Resume reads a parent that died holding the baton as it will itself when it is restarted.
		if !parent.Alive {
			parent = baton.Resume(parent, o.Now)
		}
		if last := parent.Last; last != nil && last.Failed && grant.Revision != ledger.Proven {
			ledger.Failure = &baton.Failure{Revision: grant.Revision, Pod: grant.Pod, Reason: last.Reason, Log: last.Log}
			return record(ledger, "the attempt failed")
		}
		return Step{Action: Revoke, Why: "the attempt is over"}
	case parent.Stale == grant.ID || o.Now.Sub(grant.At) >= grantLife:
		return Step{Action: Revoke, Why: "the parent did not take the baton"}
	}
	return Step{Why: "the parent to take the baton"}
}

// judgeHolder gives the verdict on a revision that serves but is not proven.
func judgeHolder(o Observed) Step {
	holder, ledger := o.Holder(), o.Ledger
	if holder.Phase != baton.Ready || !onTrial(o, holder) {
		return Step{}
	}
	needed := MinimumProof
	if o.Attempting(holder) {
		needed = max(needed, o.Grant.Proof)
	}
	first := ledger.Proven == ""
	switch evidence := o.Evidence; {
	case evidence.Works && (first || evidence.For >= needed) && o.StandsBy(holder.Revision):
		return record(baton.Ledger{Proven: holder.Revision, Retired: ledger.Proven}, "the revision is proven")
	case !evidence.Works && evidence.For >= disproof && !first && holder.Role == baton.Parent:
		ledger.Failure = &baton.Failure{Revision: holder.Revision, Pod: holder.Key, Reason: "was ready, but did no real work: " + evidence.Problem}
		return record(ledger, "the attempt failed")
	case holder.Role == baton.Checkpoint && !evidence.Works:
		// A last resort that does no work must not keep a mended parent waiting.
		return Step{}
	case evidence.Problem != "":
		return Step{Why: "proof: " + evidence.Problem}
	}
	return Step{Why: "proof"}
}

// recall brings the retired checkpoint back while nobody can serve.
func recall(o Observed) Step {
	holder, ledger := o.Holder(), o.Ledger
	switch {
	case ledger.Recalled && holder.Phase == baton.Ready && holder.Revision == ledger.Proven:
		ledger.Recalled = false
		return record(ledger, "the proven revision serves again")
	case !ledger.Recalled && ledger.Retired != "" && o.Recallable && o.UnservedFor >= recallAfter:
		ledger.Recalled = true
		return record(ledger, "nobody has served for a minute")
	}
	return Step{}
}

// followParent makes the parent's revision the one on trial, unless it is proven.
func followParent(o Observed) Step {
	if o.Parent == nil || o.Parent.Revision == "" {
		return Step{}
	}
	ledger, wanted := o.Ledger, o.Parent.Revision
	if ledger.Failure != nil && ledger.Failure.Revision != wanted && ledger.Failure.Revision != ledger.Trial {
		ledger.Failure = nil
		return record(ledger, "the revision that failed is no longer asked for")
	}
	if wanted == ledger.Proven {
		wanted = ""
	}
	if wanted == ledger.Trial {
		return Step{}
	}
	ledger.Trial, ledger.Granted = wanted, false
	return record(ledger, "the parent has another revision")
}

// offerBaton grants a parent whose checkpoint stands by, at a moment when that does least harm.
func offerBaton(o Observed) Step {
	if o.Parent == nil || o.Parent.Revision == "" || o.Ledger.Bars(o.Parent.UID, o.Parent.Revision) {
		return Step{}
	}
	revision, ledger := o.Parent.Revision, o.Ledger
	parent, holder := o.Find(baton.Parent, o.Parent.UID), o.Holder()
	outdated := parent.Stale != "" || parent.Revision != "" && parent.Revision != revision
	// A holder that only now is starting will most likely serve, and replacing it would start the wait afresh.
	needed := o.UnservedFor >= ailing && !startsSlowly(o) || parent.Holds() && parent.Revision == "" || isNew(o)
	var step Step
	switch {
	case o.Attempting(parent) && !outdated:
		return Step{}
	case !o.StandsBy(revision):
		return Step{Why: "the checkpoint of " + revision + " to stand by"}
	case !parent.Alive:
		return Step{Why: "the parent's container to start"}
	case parent.Phase == baton.Waiting:
		return Step{Why: "the parent, which waits for " + parent.WaitingFor}
	case parent.Last != nil && parent.Last.Failed && o.Now.Sub(parent.Last.At) < retryPause(parent):
		return Step{Why: "a pause, since the parent's program " + parent.Last.Reason}
	case revision == ledger.Proven && onlyInterrupts(o, parent):
		return Step{Why: "a checkpoint to serve, since the parent's program " + parent.Last.Reason}
	case !needed && holder.Phase != baton.Ready:
		return Step{Why: "the holder to finish starting"}
	case !needed && o.Busy != "":
		return Step{Why: o.Busy}
	case !needed && revision != ledger.Proven && ledger.Proven != "" && !o.Evidence.Works && holder.Revision == ledger.Proven && o.Evidence.For < ailing:
		// A trial shows something only if the same work can be done before it. If that stays impossible,
		// the new revision may be the very cure.
		return Step{Why: "the present revision to do real work: " + o.Evidence.Problem}
	case outdated:
		step = Step{Action: Replace, Why: "a Secret or ConfigMap has changed since the parent started"}
	case revision != ledger.Proven && !ledger.Granted:
		ledger.Granted = true
		step = record(ledger, "the revision gets its first grant")
	default:
		step = Step{Action: Grant, Why: "the checkpoint stands by"}
	}
	// A bad trial on one master can leave the others unready too, which is no reason for them to try the same at once.
	step.TakesTurn = ledger.Proven != "" && (!needed || revision != ledger.Proven && o.UnservedFor < recallAfter)
	return step
}

// startsSlowly reports whether the checkpoint of the parent's own revision has yet to finish a start, and has not failed.
// The parent would be no faster, and after a power cut every master would throw its progress away at the same moment.
func startsSlowly(o Observed) bool {
	holder := o.Holder()
	return holder.Role == baton.Checkpoint && holder.Revision == o.Parent.Revision &&
		holder.StartUp == 0 && o.Strikes(holder) == 0 && o.UnservedFor < slowStart
}

// isNew reports whether the component has just come to this node, so that there is nobody to disturb.
func isNew(o Observed) bool {
	return o.Ledger.Proven == "" && !o.Holder().Alive &&
		!slices.ContainsFunc(o.Contenders, func(c baton.Contender) bool { return c.Role == baton.Temporary && c.Alive })
}

// onlyInterrupts reports whether another attempt by a proven revision's parent would just keep the checkpoints
// from serving. Each grant stops the holder short of its deadline, so a start that takes longer than that would
// never finish, and a recalled checkpoint would never get its turn.
func onlyInterrupts(o Observed, parent baton.Contender) bool {
	if o.Holder().Phase == baton.Ready || o.Strikes(parent) == 0 {
		return false
	}
	mayBeSlow := parent.StartUp == 0 && o.Strikes(o.Find(baton.Checkpoint, o.Ledger.Proven)) < o.Strikes(parent)
	return mayBeSlow || o.Ledger.Recalled && o.StandsBy(o.Ledger.Retired)
}

// retryPause spaces out the attempts of a proven revision's parent, each of which interrupts a checkpoint.
func retryPause(parent baton.Contender) time.Duration {
	return time.Duration(parent.Strikes*parent.Strikes) * 5 * time.Second
}

// Withdraw returns the ledger in which the retired revision is the proven one again, and no pod may try the other.
func Withdraw(ledger baton.Ledger) baton.Ledger {
	return baton.Ledger{
		Proven: ledger.Retired, Retired: ledger.Proven,
		Failure: &baton.Failure{Revision: ledger.Proven, Reason: "was withdrawn by bootstrap recover --previous"},
	}
}

// Active reports whether a revision's checkpoint belongs among the static pods, and kept whether on disk at all.
func Active(ledger baton.Ledger, revision string) (active, kept bool) {
	active = revision == ledger.Proven || revision == ledger.Trial || revision == ledger.Retired && ledger.Recalled
	return active, active || revision == ledger.Retired
}
