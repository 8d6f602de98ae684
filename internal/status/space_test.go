package status

import (
	"strings"
	"testing"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
)

func TestAFullDatabaseComesFirstEvenFromANodeThatGivesNoSizes(t *testing.T) {
	s := Status{Problems: []Problem{{Component: string(component.Scheduler), Remedy: "bootstrap recover --previous kube-scheduler --yes"}}}
	s.addSpace(component.Etcd, []etcd.Member{{Name: "n1", Problem: "memberID:7 alarm:NOSPACE "}}, reclaim)
	if len(s.Problems) != 2 || !strings.Contains(s.Problems[0].Message, "is full") || s.Problems[0].Remedy != reclaim || s.Problems[1].Remedy != reclaim {
		t.Errorf("%+v", s.Problems)
	}
}

func TestADatabaseThatIsNearlyFullIsAWarning(t *testing.T) {
	for size, want := range map[int64]int{70 << 20: 0, 85 << 20: 1} {
		var s Status
		s.addSpace(component.Etcd, []etcd.Member{{Healthy: true, Space: etcd.Space{Size: size, InUse: size, Quota: 100 << 20}}}, reclaim)
		if len(s.Warnings) != want || len(s.Problems) > 0 {
			t.Errorf("at %s: %+v", etcd.MiB(size), s)
		}
	}
}
