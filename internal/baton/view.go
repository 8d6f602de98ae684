package baton

import (
	"cmp"
	"slices"
	"time"
)

// View is everything on one node's disk about one component, at one moment.
type View struct {
	Now    Instant
	Ledger Ledger
	// LedgerLost means that the verdicts cannot be read. Every checkpoint then counts as proven.
	LedgerLost bool
	Grant      *Grant
	// Contenders includes the dead.
	Contenders []Contender
	// SelfGranting is true for the checkpointer, whose parent has nobody to ask when the baton is free.
	SelfGranting bool
}

// Find returns a contender, or the zero value, which is not alive.
func (v View) Find(role Role, key string) Contender {
	for _, c := range v.Contenders {
		if c.Role == role && c.Key == key {
			return c
		}
	}
	return Contender{}
}

// Holder returns the contender that has the baton, or the zero value.
func (v View) Holder() Contender {
	if i := slices.IndexFunc(v.Contenders, Contender.Holds); i >= 0 {
		return v.Contenders[i]
	}
	return Contender{}
}

// StandsBy reports whether a revision's checkpoint is running, which shows that its image and mounts work.
func (v View) StandsBy(revision string) bool {
	return revision != "" && v.Find(Checkpoint, revision).Alive
}

// Attempting reports whether c is a parent that holds the baton under the current grant.
func (v View) Attempting(c Contender) bool {
	return v.grantedTo(c) && c.Holds() && c.Spent == v.Grant.ID && c.Revision != ""
}

// Contends reports whether the verdicts and the grant let c have the baton at all.
func (v View) Contends(c Contender) bool { return v.rank(c) != notContending }

func (v View) grantedTo(c Contender) bool {
	return c.Role == Parent && v.Grant != nil && v.Grant.Pod == c.Key && c.Accepted == v.Grant.ID
}

type rank int

const (
	notContending rank = iota
	ungrantedParent
	temporary
	recalledCheckpoint
	trialCheckpoint
	provenCheckpoint
	grantedParent
)

func (v View) rank(c Contender) rank {
	switch {
	case v.Attempting(c), v.grantedTo(c) && c.Spent != v.Grant.ID:
		return grantedParent
	case c.Role == Parent && v.SelfGranting && (!c.Holds() || c.Revision == ""):
		return ungrantedParent
	case c.Role == Temporary:
		return temporary
	case c.Role != Checkpoint:
		return notContending
	case c.Key == v.Ledger.Proven || v.LedgerLost:
		return provenCheckpoint
	case c.Key == v.Ledger.Trial && v.Ledger.Granted:
		return trialCheckpoint
	case c.Key == v.Ledger.Retired && v.Ledger.Recalled:
		return recalledCheckpoint
	}
	return notContending
}

const (
	// maxStrikes is where counting stops. Contenders that have all reached it take the baton in turn.
	maxStrikes = 3
	// strikeMemory outlasts the turn of the next contender, even if that runs into the longest deadline.
	strikeMemory = 10 * time.Minute
)

// Strikes returns how many recent failures count against a contender.
func (v View) Strikes(c Contender) int {
	strikes := 0
	if c.Last != nil && v.Now.Sub(c.Last.At) < strikeMemory {
		strikes = c.Strikes
	}
	// A revision that has stood down is a last resort: one stumble of the proven one must not let it in.
	if f := v.Ledger.Failure; f != nil && c.Role == Checkpoint && c.Key == f.Revision && c.Key != v.Ledger.Proven {
		strikes += maxStrikes - 1
	}
	return min(strikes, maxStrikes)
}

// queue returns those that could take the baton now, the most deserving first.
func (v View) queue() []Contender {
	queue := slices.DeleteFunc(slices.Clone(v.Contenders), func(c Contender) bool {
		return !c.Alive || c.Phase != Announced || v.rank(c) == notContending
	})
	type place struct {
		strikes  int
		failedAt Instant
	}
	placeOf := func(c Contender) place {
		switch strikes := v.Strikes(c); {
		case v.rank(c) == grantedParent:
			return place{strikes: -1}
		case strikes == maxStrikes && c.Last != nil:
			return place{strikes, c.Last.At}
		default:
			return place{strikes: strikes}
		}
	}
	slices.SortFunc(queue, func(a, b Contender) int {
		pa, pb := placeOf(a), placeOf(b)
		return cmp.Or(cmp.Compare(pa.strikes, pb.strikes), cmp.Compare(pa.failedAt, pb.failedAt),
			cmp.Compare(v.rank(b), v.rank(a)), cmp.Compare(a.ID(), b.ID()))
	})
	return queue
}
