package baton

import (
	"fmt"
	"slices"
	"time"
)

const (
	// Patience is how long a free baton waits for the head of the queue, which may be frozen.
	Patience = 3 * time.Second
	// Absence is how long it waits for a proven checkpoint that has not announced itself, as in a boot.
	Absence = 15 * time.Second
	// RestartPause keeps a program that exits at once from spinning.
	RestartPause = time.Second
	// LongDeadline is how long a holder may be unready while another waits, when no better estimate exists.
	LongDeadline = time.Minute
	// longestDeadline is where doubling stops. It is below strikeMemory, or two that hang could shut out a third.
	longestDeadline = 8 * time.Minute
	// firstLeniency leaves start, whose steps may take ten minutes, the time to say why a program that spins was stopped.
	firstLeniency = 5 * time.Minute
	// steadyAfter is how long a program must have run for its earlier failures to be forgotten.
	steadyAfter = 30 * time.Second
)

// MayTake reports whether a contender should try the lock. It has seen no holder for freeFor.
func MayTake(v View, me Contender, freeFor time.Duration) bool {
	queue := v.queue()
	place := slices.IndexFunc(queue, func(c Contender) bool { return c.ID() == me.ID() })
	if place < 0 || v.Holder().Alive {
		return false
	}
	if v.rank(me) == grantedParent {
		return true
	}
	if me.Last != nil && me.Last.Failed && v.Now.Sub(me.Last.At) < RestartPause {
		return false
	}
	wait := time.Duration(place) * Patience
	proven := v.Find(Checkpoint, v.Ledger.Proven)
	if v.Ledger.Proven != "" && v.rank(me) < provenCheckpoint && (!proven.Alive || proven.Phase != Announced) {
		wait += Absence
	}
	if v.Ledger.Proven == "" && v.rank(me) == trialCheckpoint && slices.ContainsFunc(v.Contenders, awaitsFirstGrant) {
		wait += Patience
	}
	return freeFor >= wait
}

func awaitsFirstGrant(c Contender) bool {
	return c.Role == Parent && c.Alive && c.Phase == Announced && c.Spent == ""
}

// Take returns what a contender writes once it has the lock, and before its program starts.
// An attempt that is killed along with its baton therefore still shows.
func Take(v View, me Contender) Contender {
	if me.Role == Parent {
		me.Revision = ""
	}
	if v.rank(me) == grantedParent {
		me = Adopt(v, me)
	} else if queue := v.queue(); len(queue) > 0 && v.rank(queue[0]) == grantedParent && me.Role != Parent {
		// The parent did not come for the baton. Giving way to the same grant again would loop.
		me.Spent = v.Grant.ID
	}
	me.Strikes = min(me.Strikes, v.Strikes(me))
	me.Phase, me.Since, me.TookAt, me.StartUp = Unready, v.Now, v.Now, 0
	return me
}

// MayAdopt reports whether a parent that took a free baton has since been granted.
func MayAdopt(v View, me Contender) bool {
	return me.Holds() && me.Revision == "" && v.rank(me) == grantedParent
}

// Adopt spends the grant.
func Adopt(v View, me Contender) Contender {
	me.Spent, me.Revision = v.Grant.ID, v.Grant.Revision
	return me
}

// MustStop returns why a holder has to stop its program, or nil. The program has been unready for
// ailingFor, not counting the time for which its dependency was down.
func MustStop(v View, me Contender, ailingFor time.Duration) *Exit {
	queue := v.queue()
	if len(queue) == 0 {
		// Alone, a holder has no deadline: etcd may wait for its peers for ever.
		return nil
	}
	stop := func(failed bool, format string, args ...any) *Exit {
		return &Exit{At: v.Now, Failed: failed, Reason: fmt.Sprintf(format, args...)}
	}
	rival := slices.ContainsFunc(queue, func(c Contender) bool { return me.Role == Parent || c.Revision != me.Revision })
	switch deadline := v.deadline(me); {
	case v.rank(queue[0]) == grantedParent && me.Spent != v.Grant.ID:
		return stop(false, "gave way to the DaemonSet's pod")
	case v.rank(me) == notContending:
		return stop(false, "its revision is no longer wanted")
	case me.Phase == Unready && rival && ailingFor >= deadline:
		exit := stop(true, "was not ready after %s", max(deadline.Round(time.Second), ailingFor.Truncate(time.Minute)))
		exit.Overran = deadline
		return exit
	case v.proofOverdue(me):
		return stop(true, "answered its probe, but was never shown to do real work")
	}
	return nil
}

// Leniency is for how long the time in which an unready program is busy does not count toward its deadline.
// It is longer for a node's first revision: on a slow machine, stopping that leaves nothing to fall back on.
func (v View) Leniency() time.Duration {
	if v.Ledger.Proven == "" && !v.LedgerLost {
		return firstLeniency
	}
	return LongDeadline
}

// deadline is short for a revision on trial, since clients wait for as long as it lasts.
// For others it doubles with each overrun, or rivals that all start slowly would stop each other for ever.
func (v View) deadline(me Contender) time.Duration {
	long := LongDeadline
	if me.StartUp == 0 {
		long = max(long, min(2*me.Overran, longestDeadline))
	}
	if !v.Attempting(me) || v.Grant.StartUp == 0 {
		return long
	}
	estimate := 6*time.Second + 2*v.Grant.StartUp
	if v.Ledger.Proven != "" && me.Revision != v.Ledger.Proven {
		return estimate
	}
	// Less time than the checkpoint needed would have the two interrupt each other for ever.
	return max(estimate, long)
}

// proofOverdue ends a trial that no checkpointer is there to judge, such as a broken checkpointer's own.
func (v View) proofOverdue(me Contender) bool {
	if me.Role == Temporary || me.Revision == v.Ledger.Proven || v.LedgerLost {
		return false
	}
	limit := LongDeadline + me.StartUp
	if v.Attempting(me) {
		limit += v.Grant.Proof
	}
	proven := v.Find(Checkpoint, v.Ledger.Proven)
	return me.Phase == Ready && v.Now.Sub(me.TookAt) >= limit &&
		proven.Alive && proven.Phase == Announced && v.Strikes(proven) < maxStrikes
}

// Release returns what a holder writes once its program has ended, and before it lets go of the lock.
func Release(me Contender, exit Exit) Contender {
	if me.StartUp > 0 && exit.At.Sub(me.TookAt) >= me.StartUp+steadyAfter {
		me.Strikes = 0
	}
	if me.StartUp > 0 {
		me.Overran = 0
	} else if exit.Overran > 0 {
		me.Overran = exit.Overran
	}
	if exit.Failed {
		me.Strikes = min(me.Strikes+1, maxStrikes)
	}
	me.Phase, me.Since, me.Last, me.Excused = Announced, exit.At, &exit, false
	return me
}

// Killed is the reason of an Exit that nobody lived to write.
const Killed = "was killed together with its baton"

// Resume returns what a restarted baton writes first, given what its predecessor left.
func Resume(earlier Contender, now Instant) Contender {
	if earlier.Phase == Unready || earlier.Phase == Ready {
		earlier = Release(earlier, Exit{At: now, Failed: true, Reason: Killed})
	}
	earlier.Phase, earlier.Since, earlier.Alive = Waiting, now, true
	return earlier
}
