// Package defrag gives back the space that etcd's database no longer uses, one member at a time.
package defrag

import (
	"cmp"
	"slices"
	"time"

	"keelson.dev/keelson/internal/etcd"
)

const (
	// leastGain is the least that is worth a pause, with a quota of 2 GiB or more.
	leastGain = 128 << 20
	// briefCopy is what a member copies in a second or two. A lone member's pause is the whole API's.
	briefCopy = 128 << 20
	// A busy database soon grows back to its working size, and defragmenting it again would gain nothing for long.
	rest      = 6 * time.Hour
	tightRest = 10 * time.Minute
)

// Worthwhile reports whether a member's free pages are worth its pause.
func Worthwhile(s etcd.Space, lone bool) bool {
	if s.Tight() {
		return s.Free() >= s.Quota/16
	}
	return s.Quota > 0 && s.Free() >= min(leastGain, s.Quota/16) && s.Free() >= s.InUse && (!lone || s.InUse <= briefCopy)
}

// Next returns the member to defragment now, if any. It chooses none unless every member is a healthy voter,
// and a follower before the leader. since tells how long ago a member was last tried.
func Next(members []etcd.Member, since func(id uint64) time.Duration) (etcd.Member, bool) {
	if slices.ContainsFunc(members, func(m etcd.Member) bool { return !m.Healthy || m.Learner }) {
		return etcd.Member{}, false
	}
	for _, m := range InOrder(members) {
		rested := since(m.ID) >= rest || m.Space.Tight() && since(m.ID) >= tightRest
		if rested && Worthwhile(m.Space, len(members) == 1) {
			return m, true
		}
	}
	return etcd.Member{}, false
}

// InOrder returns the members with the leader last, so that the leadership moves only once.
func InOrder(members []etcd.Member) []etcd.Member {
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(slices.Values(members), func(a, b etcd.Member) int {
		return cmp.Or(cmp.Compare(rank[a.Leader], rank[b.Leader]), cmp.Compare(a.Name, b.Name))
	})
}

// Heir returns the voter that takes the leadership from a member that is about to pause: the one that is least
// likely to pause next. It returns false if the member does not lead, or is alone.
func Heir(members []etcd.Member, of etcd.Member) (etcd.Member, bool) {
	others := slices.DeleteFunc(slices.Clone(members), func(m etcd.Member) bool { return m.ID == of.ID || m.Learner || !m.Answers() })
	if !of.Leader || len(others) == 0 {
		return etcd.Member{}, false
	}
	return slices.MinFunc(others, func(a, b etcd.Member) int { return cmp.Compare(a.Space.Free(), b.Space.Free()) }), true
}
