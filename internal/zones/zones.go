// Package zones judges how a cluster is spread over its zones. It does no I/O.
package zones

import (
	"maps"
	"slices"
)

// Fatal returns, in order, the zones whose loss would leave the voters without a quorum.
// voters and all hold one zone for each voter and for each node, where "" is none. A cluster in one zone has nothing to spread.
func Fatal(voters, all []string) []string {
	if len(slices.Compact(slices.Sorted(slices.Values(all)))) < 2 {
		return nil
	}
	count := map[string]int{}
	for _, zone := range voters {
		count[zone]++
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(count)), func(zone string) bool { return zone == "" || len(voters)-count[zone] > len(voters)/2 })
}
