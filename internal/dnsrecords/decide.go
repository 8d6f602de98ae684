package dnsrecords

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// State is what a zone holds for one name.
type State struct {
	Records Set
	// TTL has an entry for each type in Records.
	TTL map[Type]int
	// Claims are the TXT records at ClaimName.
	Claims   []Text
	ClaimTTL int
	// Others are the further types that the name has, which rule out a CNAME.
	Others []string
	// Opaque describes records that cannot be shared, such as an alias or a weighted set of Route 53.
	Opaque []string
}

// Owned returns the records that a cluster made and that are still there.
func (s State) Owned(cluster string) Set {
	if c, ok := readClaim(s.Claims); ok && c.cluster == cluster {
		return s.Records.Without(s.Records.Without(c.records))
	}
	return nil
}

// Change takes a name from one state to another, whole or not at all, and only if it is still in the first.
type Change struct{ From, To State }

// Touches reports whether the change alters the records of a type, or their TTL.
func (c Change) Touches(t Type) bool {
	return !slices.Equal(c.From.Records.Of(t), c.To.Records.Of(t)) || c.From.TTL[t] != c.To.TTL[t]
}

// Goal is what a cluster wants of a name.
type Goal struct {
	Name, Cluster string
	// Records is empty when no server is known to be ready.
	Records Set
	TTL     int
}

// Decide returns the change that gives a name its records, or nil, and what stands in the way, or "". There can be both.
// A change never alters a record that the cluster did not make, not even its TTL, and never leaves the name without one.
func Decide(goal Goal, seen State) (_ *Change, obstacle string) {
	owned := seen.Owned(goal.Cluster)
	foreign := seen.Records.Without(owned)
	handOver := fmt.Sprintf("%s. TXT %s", ClaimName(goal.Name), claim{goal.Cluster, seen.Records}.text())
	switch c, readable := readClaim(seen.Claims); {
	case len(seen.Opaque) > 0:
		return nil, fmt.Sprintf("%s has %s, which this cluster did not make, so it is left alone; delete that, or use the provider manual", goal.Name, strings.Join(seen.Opaque, ", "))
	case len(seen.Claims) > 0 && !readable:
		return nil, fmt.Sprintf("%s has TXT records that this build did not make, so %s is left alone; delete them, or choose another name", ClaimName(goal.Name), goal.Name)
	case readable && c.cluster != goal.Cluster:
		return nil, fmt.Sprintf("%s belongs to another cluster, %q, so it is left alone; if that one is gone, replace its TXT record with: %s", goal.Name, c.cluster, handOver)
	case !readable && len(foreign) > 0:
		return nil, fmt.Sprintf("%s has %s, which this cluster did not make, so it is left alone; delete that, or hand it over with the record: %s", goal.Name, foreign, handOver)
	}
	if len(foreign) > 0 {
		obstacle = fmt.Sprintf("%s also has %s, which this cluster did not make and leaves alone; clients are sent there too, whether it answers or not", goal.Name, foreign)
	}
	if len(goal.Records) == 0 {
		return nil, obstacle
	}
	own := goal.Records.Without(foreign)
	all := SetOf(slices.Concat(own, foreign)...)
	if len(all.Of(CNAME)) > 0 && len(all)+len(seen.Others) > 1 {
		inTheWay := slices.Clone(seen.Others)
		for _, r := range foreign {
			inTheWay = append(inTheWay, r.String())
		}
		return nil, fmt.Sprintf("%s cannot have %s, because a CNAME must be alone and the name has %s, which this cluster did not make; delete that, or choose another name",
			goal.Name, goal.Records, strings.Join(inTheWay, ", "))
	}
	next := State{Records: all, TTL: map[Type]int{}, Claims: []Text{claim{goal.Cluster, own}.text()}, ClaimTTL: goal.TTL, Others: seen.Others}
	for _, r := range own {
		next.TTL[r.Type] = goal.TTL
	}
	// The records of one type share their TTL.
	for _, r := range foreign {
		next.TTL[r.Type] = seen.TTL[r.Type]
	}
	if slices.Equal(all, seen.Records) && maps.Equal(next.TTL, seen.TTL) && slices.EqualFunc(next.Claims, seen.Claims, slices.Equal) {
		return nil, obstacle
	}
	return &Change{From: seen, To: next}, obstacle
}

// Release returns the change that takes a cluster's records and claim from a name which it no longer uses, or nil if it has none.
func Release(cluster string, seen State) *Change {
	if c, ok := readClaim(seen.Claims); !ok || c.cluster != cluster {
		return nil
	}
	next := State{Records: seen.Records.Without(seen.Owned(cluster)), TTL: map[Type]int{}, Others: seen.Others, Opaque: seen.Opaque}
	for _, r := range next.Records {
		next.TTL[r.Type] = seen.TTL[r.Type]
	}
	return &Change{From: seen, To: next}
}
