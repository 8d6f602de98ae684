package upgrade

import (
	"slices"
	"testing"
)

var delivery = Delivery{Build: "b2", Architectures: []string{"amd64"}}

func TestBuildGoesOnOrBackFromEveryInterruption(t *testing.T) {
	for _, level := range []int{0, snapshotLevel} {
		for i, whole := 0, false; !whole; i++ {
			for want, d := range map[string]Delivery{"b2": delivery, build: {Build: "b2", Undo: true}} {
				w := newWorld(t, old)
				w.Level = level
				if whole = w.run(ToBuild(w.Cluster, delivery), i); whole {
					w.Build = "b2"
				}
				p := ToBuild(w.Cluster, d)
				if d.Undo && w.Record.Rebuild == nil {
					says(t, p.Refusals, "no change of build is under way")
					continue
				}
				w.run(p, 1000)
				for name, c := range w.Components {
					if slices.ContainsFunc(c.Copies, func(c Copy) bool { return c.Build != "" && c.Build != want }) {
						t.Fatalf("after %d writes, %s ends as %+v and not %s", i, name, c.Copies, want)
					}
				}
				if w.Record.Rebuild != nil || !d.Undo && len(w.Record.Snapshots) != 1 {
					t.Fatalf("after %d writes, it ends with %+v", i, w.Record)
				}
			}
		}
	}
}

func TestOrderOfABuild(t *testing.T) {
	w := newWorld(t, old)
	says(t, transcript(ToBuild(w.Cluster, delivery)), "nodes\nTake a snapshot\nApply this build's rights and policies\nTake keelson-controller to Keelson b2\nTake checkpointer")
	w.Level = 0
	says(t, transcript(ToBuild(w.Cluster, delivery)), "Take checkpointer to Keelson b2\nTake a snapshot\nTake keelson-proxy")
	if p := ToBuild(w.Cluster, Delivery{Build: build}); len(p.Steps)+len(p.Refusals) > 0 {
		t.Fatalf("%+v", p)
	}
}

func TestEachArchitectureNeedsItsPrograms(t *testing.T) {
	w := newWorld(t, old)
	w.Nodes[1].Architecture = "arm64"
	says(t, ToBuild(w.Cluster, delivery).Refusals, "node w1 is arm64", "--programs", "!n1")
	w.run(ToBuild(w.Cluster, Delivery{Build: "b2", Architectures: []string{"amd64", "arm64"}}), 1000)
}

func TestABuildLeavesTheWindowOpen(t *testing.T) {
	w := newWorld(t, old)
	w.finish(Request{To: next, Hold: true})
	w.run(ToBuild(w.Cluster, delivery), 1000)
	says(t, w.Record.Snapshots, "1.36", "!1.37")
	w.finish(Request{To: old})
	w.isAt(old)
}

func TestUndoNeedsTheEarlierBuildOnEveryNode(t *testing.T) {
	w := newWorld(t, old)
	w.run(ToBuild(w.Cluster, delivery), 6)
	w.Nodes[0].Builds, w.Nodes[1].Builds = []string{build, "b2"}, []string{"b2"}
	says(t, ToBuild(w.Cluster, Delivery{Undo: true}).Refusals, "node w1 does not have Keelson b1", "!n1")
}
