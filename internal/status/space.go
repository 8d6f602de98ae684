package status

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
)

const reclaim = "bootstrap etcd reclaim"

// addSpace puts a full database before all else: the controllers lose their Leases over it, and look broken themselves.
func (s *Status) addSpace(name component.Name, members []etcd.Member, remedy string) {
	if len(members) == 0 {
		return
	}
	largest := slices.MaxFunc(members, func(a, b etcd.Member) int { return int(a.Space.Size>>10 - b.Space.Size>>10) })
	figures := fmt.Sprintf("%s of its quota of %s on %s, with %s in use",
		etcd.MiB(largest.Space.Size), etcd.MiB(largest.Space.Quota), largest.Name, etcd.MiB(largest.Space.InUse))
	switch {
	case slices.ContainsFunc(members, etcd.Member.Full):
		full := Problem{Component: string(name), Message: "the database is full (NOSPACE), and takes only reads and deletions", Remedy: remedy}
		if largest.Answers() {
			full.Message += ": it has " + figures
		}
		s.Problems = slices.Insert(s.Problems, 0, full)
		if name == component.Etcd {
			s.blameSpace(remedy)
		}
	case largest.Space.Tight():
		s.Warnings = append(s.Warnings, Problem{
			Component: string(name), Remedy: remedy,
			Message: "the database has " + figures + "; if that much is needed, raise --quota-backend-bytes while the API can still write",
		})
	}
}

// blameSpace takes back advice, such as to go back a revision, about programs that only lack their writes.
func (s *Status) blameSpace(remedy string) {
	writers := []component.Name{component.APIServer, component.ControllerManager, component.Scheduler, component.Controller}
	for i, problem := range s.Problems {
		if slices.Contains(writers, component.Name(problem.Component)) {
			s.Problems[i].Remedy = remedy
		}
	}
}
