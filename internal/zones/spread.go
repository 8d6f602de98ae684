package zones

import "slices"

// Place is a node and its zone.
type Place struct{ Node, Zone string }

// Crowded returns the index of a replica that should move, or -1. replicas says where each runs, and open where one could.
// They are crowded if they share one zone although another is open, or one node although another is.
func Crowded(replicas, open []Place) int {
	if len(replicas) < 2 {
		return -1
	}
	first := replicas[0]
	otherZone := func(p Place) bool { return p.Zone != "" && first.Zone != "" && p.Zone != first.Zone }
	otherNode := func(p Place) bool { return p.Node != first.Node }
	for _, apart := range []func(Place) bool{otherZone, otherNode} {
		if !slices.ContainsFunc(replicas, apart) && slices.ContainsFunc(open, apart) {
			return len(replicas) - 1
		}
	}
	return -1
}
