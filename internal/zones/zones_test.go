package zones_test

import (
	"strings"
	"testing"

	"keelson.dev/keelson/internal/zones"
)

// split reads one zone from each letter, and none from a dot.
func split(letters string) (all []string) {
	for _, letter := range letters {
		all = append(all, strings.Trim(string(letter), "."))
	}
	return all
}

func TestFatal(t *testing.T) {
	for _, c := range []struct{ voters, others, want string }{
		{"abc", "", ""}, {"aab", "", "a"}, {"aabb", "", "ab"}, {"aabbc", "", ""}, {"aaabc", "", "a"}, {"ab", "c", "ab"},
		{"aaa", "a", ""}, {"aaa", "b", "a"}, {"a", "b", "a"}, {"...", "b", ""}, {"a..", "", ""}, {"aa.", "", "a"}, {"", "ab", ""},
	} {
		if got := strings.Join(zones.Fatal(split(c.voters), split(c.voters+c.others)), ""); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestCrowded(t *testing.T) {
	a1, a2, b3, none4, none5 := zones.Place{Node: "1", Zone: "a"}, zones.Place{Node: "2", Zone: "a"}, zones.Place{Node: "3", Zone: "b"}, zones.Place{Node: "4"}, zones.Place{Node: "5"}
	for name, c := range map[string]struct {
		replicas, open []zones.Place
		moves          bool
	}{
		"one node in all":        {[]zones.Place{a1, a1}, []zones.Place{a1}, false},
		"another node":           {[]zones.Place{a1, a1}, []zones.Place{a1, a2}, true},
		"another node, no zones": {[]zones.Place{none4, none4}, []zones.Place{none4, none5}, true},
		"two nodes, one zone":    {[]zones.Place{a1, a2}, []zones.Place{a1, a2, none4}, false},
		"another zone":           {[]zones.Place{a1, a2}, []zones.Place{a1, a2, b3}, true},
		"two zones":              {[]zones.Place{a1, b3}, []zones.Place{a1, a2, b3}, false},
		"a single replica stays": {[]zones.Place{a1}, []zones.Place{a1, b3}, false},
	} {
		if got := zones.Crowded(c.replicas, c.open); (got >= 0) != c.moves {
			t.Errorf("%s: got %d", name, got)
		}
	}
}
