package supervisor

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

func TestAHandOverAndBackNeverOverlaps(t *testing.T) {
	r := newRig(t, component.APIServer)
	parent := r.offer("ignores SIGTERM", "ignores SIGTERM")
	if c := r.serves("pod"); c.Revision != "new" || c.Spent != "g" {
		t.Errorf("the parent says %+v", c)
	}
	r.check(parent.Process.Signal(syscall.SIGTERM))
	r.serves("old")
	r.ran("old", "pod", "old")
	if gave, stopped := r.releases("old"), r.releases("pod"); gave.Failed || stopped.Failed {
		t.Errorf("a hand-over counts as a failure: %+v, %+v", gave, stopped)
	}
}

func TestARevokedParentGivesTheBatonBack(t *testing.T) {
	r := newRig(t, component.APIServer)
	r.offer("works", "hangs")
	r.until("pod", "started its program", func(baton.Contender) bool {
		journal, _ := os.ReadFile(r.root.Path("journal"))
		return strings.Contains(string(journal), "pod")
	})
	r.check(r.board.Revoke())
	r.serves("old")
	r.ran("old", "pod", "old")
}

func TestAKilledBatonTakesItsProgramAlongAndHasHadItsAttempt(t *testing.T) {
	r := newRig(t, component.APIServer)
	parent := r.offer("works", "ignores SIGTERM")
	r.serves("pod")
	r.check(parent.Process.Kill())
	r.serves("old")
	r.start(baton.Parent, "pod", "works")
	again := r.until("pod", "came back", func(c baton.Contender) bool { return c.Alive && c.Phase == baton.Announced })
	if again.Spent != "g" || again.Last == nil || !again.Last.Failed || again.Last.Reason != baton.Killed {
		t.Errorf("the restarted parent says %+v", again)
	}
	r.ran("old", "pod", "old")
}

func TestAFailingParentLeavesItsLastWords(t *testing.T) {
	r := newRig(t, component.APIServer)
	r.offer("works", "exits")
	if exit := r.releases("pod"); !exit.Failed || exit.Reason != "exited with status 2" || !slices.Equal(exit.Log, []string{"unknown flag: --nonsense"}) {
		t.Errorf("got %+v", exit)
	}
	r.serves("old")
	r.ran("old", "pod", "old")
}

func TestAProgramThatCannotStartFails(t *testing.T) {
	r := newRig(t, component.APIServer)
	r.offer("works", "is missing")
	if exit := r.releases("pod"); !exit.Failed || !strings.HasPrefix(exit.Reason, "could not be started") {
		t.Errorf("got %+v", exit)
	}
	r.serves("old")
}

func TestAProgramIsNotBlamedForItsDependency(t *testing.T) {
	r := newRig(t, component.APIServer)
	r.offer("works", "loses its dependency")
	if exit := r.releases("pod"); exit.Failed {
		t.Errorf("got %+v", exit)
	}
	r.waitsFor("old", "the dependency")
	r.ran("old", "pod")
	r.write("dependency", "")
	r.serves("old")
}

func TestALoneProgramIsRestarted(t *testing.T) {
	r := newRig(t, component.APIServer)
	r.start(baton.Checkpoint, "old", "exits")
	if c := r.until("old", "failed twice", func(c baton.Contender) bool { return c.Strikes >= 2 }); !c.Alive {
		t.Errorf("baton ended with its program: %+v", c)
	}
}

func TestAGrantIsOnlyForTheDataThatItNames(t *testing.T) {
	file := func(content string) baton.Input {
		return baton.Input{File: "/config", SHA256: baton.Digest([]byte(content))}
	}
	variable := func(value string) baton.Input {
		return baton.Input{Variable: "SETTING", SHA256: baton.Digest([]byte(value))}
	}
	for name, inputs := range map[string][]baton.Input{
		"current":        {file("content"), variable("value")},
		"stale file":     {file("newer"), variable("value")},
		"stale variable": {file("content"), variable("newer")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, component.APIServer)
			r.write("config", "content")
			r.offer("works", "works", inputs...)
			if name == "current" {
				r.serves("pod")
				return
			}
			if c := r.until("pod", "refused the grant", func(c baton.Contender) bool { return c.Stale == "g" }); c.Accepted != "" {
				t.Errorf("the parent says %+v", c)
			}
			r.ran("old")
		})
	}
}

func TestEtcdNeverStartsWithoutItsLog(t *testing.T) {
	for want, member := range map[string]*nodestate.Member{"no etcd member": nil, "to found the member": {}, "is now empty": {HasRun: true}} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, component.Etcd)
			r.check(nodestate.NodeFile(r.root).Write(nodestate.Node{Name: "n1", Etcd: member}))
			r.check(os.MkdirAll(r.root.Path(layout.EtcdData, "member/wal"), 0o700))
			r.start(baton.Checkpoint, "old", "works")
			r.waitsFor("old", want)
			r.ran()

			r.write(layout.EtcdData+"/member/wal/0-0.wal", "")
			r.check(nodestate.NodeFile(r.root).Write(nodestate.Node{Name: "n1", Etcd: &nodestate.Member{HasRun: true}}))
			r.serves("old")
		})
	}
}

func TestAProgramRunsOnlyWhileItsNodeHasTheRole(t *testing.T) {
	r := newRig(t, component.APIServer)
	become := func(components ...component.Name) {
		r.check(nodestate.NodeFile(r.root).Write(nodestate.Node{Name: "n1", Components: components}))
		r.check(r.board.Wake())
	}
	become(nodestate.WorkerComponents()...)
	r.start(baton.Checkpoint, "old", "works")
	r.waitsFor("old", "its role")
	r.ran()

	become(component.BootPath()...)
	r.serves("old")
	become(nodestate.WorkerComponents()...)
	if exit := r.releases("old"); exit.Failed {
		t.Errorf("giving up the role counts as a failure: %+v", exit)
	}
	r.waitsFor("old", "its role")
	r.ran("old")
}

func TestALearnerStartsWithNoLog(t *testing.T) {
	r := newRig(t, component.Etcd)
	r.check(nodestate.NodeFile(r.root).Write(nodestate.Node{Name: "n1", Etcd: &nodestate.Member{ID: 2}}))
	r.start(baton.Checkpoint, "old", "works")
	r.serves("old")
}
