package dnsrecords

import (
	"net/netip"
	"slices"
	"time"
)

const (
	// DropAfter outlasts a hand-over, and a new revision that starts, fails and gives way.
	DropAfter = 15 * time.Second
	// AddAfter keeps out a server that is ready only for moments.
	AddAfter = 5 * time.Second
)

// Target is one address of an API server that is not leaving.
type Target struct {
	Address netip.Addr
	Ready   bool
	// For is how long it has been seen ready, or unready, without a break.
	For time.Duration
}

// Choose returns the records that a name should have, given those that it has.
// Either they include a server that is ready, or there are none and the name should stay as it is.
func Choose(targets []Target, published Set) Set {
	var steady, fresh []Record
	serves := false
	for _, t := range targets {
		record := To(t.Address.String())
		listed := slices.Contains(published, record)
		switch {
		case t.Ready && (listed || t.For >= AddAfter):
			steady, serves = append(steady, record), true
		case t.Ready:
			fresh = append(fresh, record)
		case listed && t.For < DropAfter:
			steady = append(steady, record)
		}
	}
	if serves {
		return SetOf(steady...)
	}
	if len(fresh) == 0 {
		return nil
	}
	return SetOf(append(steady, fresh...)...)
}
