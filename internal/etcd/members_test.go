package etcd_test

import (
	"testing"

	"keelson.dev/keelson/internal/etcd"
)

func TestTolerates(t *testing.T) {
	// H is a healthy voter, x a failed one and l a healthy learner.
	for members, want := range map[string]int{"": 0, "H": 0, "HH": 0, "HHl": 0, "HHH": 1, "HHx": 0, "Hxx": 0, "HHHH": 1, "HHHHH": 2, "HHHHx": 1} {
		var list []etcd.Member
		for _, kind := range members {
			list = append(list, etcd.Member{Healthy: kind != 'x', Learner: kind == 'l'})
		}
		if got := etcd.Tolerates(list); got != want {
			t.Errorf("%q tolerates %d, want %d", members, got, want)
		}
	}
}
