package model

import (
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/internal/baton"
)

// behaviour is what a revision's program does.
type behaviour uint8

const (
	works behaviour = iota
	exits
	hangs
	idles // is ready, but does no work
)

func (b behaviour) String() string { return [...]string{"works", "exits", "hangs", "idles"}[b] }

// The slots of a node's contenders. A checkpoint's slot is also the number of its revision.
const (
	revA = iota
	revB
	revC
	firstPod
	temporary = firstPod + 3
	slots     = temporary + 1
	nobody    = -1
)

var keys = [slots]string{"A", "B", "C", "pod1", "pod2", "pod3", "temporary"}

func slotOf(key string) int {
	for slot := range keys {
		if keys[slot] == key {
			return slot
		}
	}
	return nobody
}

// stage is where a baton process is in supervisor.Run.
type stage uint8

const (
	dead stage = iota
	contending
	locked   // has the lock, and has not said so
	taken    // has said so, and has not started its program
	running  // its program runs
	stopping // has told its program to stop
	ended    // its program has ended, and it has not said so
	released // has said so, and still has the lock
)

type process struct {
	said    baton.Contender
	stage   stage
	failing bool          // how the spell that is ending will be recorded
	overran time.Duration // and the deadline that ended it
	// runs is the revision of its program, and orphan says that the program has outlived it.
	runs   int8
	orphan bool
}

func (p *process) hasProgram() bool { return p.stage == running || p.stage == stopping || p.orphan }

// now never moves. Time passes by moving every other instant back, so that equal situations are equal values.
const (
	now     = baton.Instant(time.Hour)
	grantID = "current"
	startUp = time.Second
)

// node is one component on one machine. It is comparable: its pointers are interned.
type node struct {
	// On disk.
	ledger             baton.Ledger
	hasLedger          bool
	records, manifests [firstPod]bool
	hasTemporary       bool

	// In /run and in memory.
	processes [slots]process
	grant     struct {
		pod, revision string
		age, startUp  time.Duration
	}
	// reachedAPI is the kubelet's, and informed the checkpointer's.
	reachedAPI, informed             bool
	freeFor, workingFor, unservedFor time.Duration
	// saved is one more than the revision whose record the checkpointer has saved for a ledger that it has yet to write.
	saved int8

	// In the world.
	startsIn   time.Duration // how long a program takes to become ready
	behaviours [firstPod]behaviour
	pod        int8 // the slot of the DaemonSet's pod
	events     int8 // how many of the story's events have happened
	faults     int8

	// failed remembers, for the invariants alone, the pods whose trial has failed.
	failed [slots]bool
}

func (n *node) lockIsFree() bool {
	for i := range n.processes {
		if p := &n.processes[i]; p.stage >= locked || p.orphan {
			return false
		}
	}
	return true
}

// server returns the process whose program is ready, or nil.
func (n *node) server() *process {
	for i := range n.processes {
		if p := &n.processes[i]; p.stage == running && p.said.Phase == baton.Ready {
			return p
		}
	}
	return nil
}

func (n *node) serves() bool {
	p := n.server()
	return p != nil && n.behaviours[p.runs] == works
}

// setGrant needs only one ID, because it forgets every mention of the grant before.
func (n *node) setGrant(pod, revision string, startUp time.Duration) {
	n.grant.pod, n.grant.revision, n.grant.age, n.grant.startUp = pod, revision, 0, startUp
	for i := range n.processes {
		n.processes[i].said.Accepted, n.processes[i].said.Spent = "", ""
	}
}

// pass lets time go by. Each clock stops once it is past the last limit with which a rule compares it.
func (n *node) pass(d time.Duration) {
	n.freeFor = min(n.freeFor+d, 30*time.Second)
	n.workingFor = min(n.workingFor+d, 15*time.Second)
	n.unservedFor = min(n.unservedFor+d, time.Minute)
	if n.grant.pod != "" {
		n.grant.age = min(n.grant.age+d, 10*time.Second)
	}
	for i := range n.processes {
		said := &n.processes[i].said
		if said.TookAt != 0 {
			said.TookAt = max(said.TookAt-baton.Instant(d), now-baton.Instant(max(75*time.Second, 2*said.Overran)))
		}
		if last := said.Last; last != nil {
			said.Last = internExit(max(last.At-baton.Instant(d), now-baton.Instant(10*time.Minute)), last.Failed)
		}
	}
}

// publish drops what no rule reads.
func (p *process) publish(said baton.Contender) {
	said.Since = 0
	if said.Phase != baton.Unready && said.Phase != baton.Ready {
		said.TookAt = 0
		if said.Role != baton.Parent {
			said.StartUp = 0
		}
	}
	if last := said.Last; last != nil && (last.Failed || said.Strikes > 0) {
		said.Last = internExit(last.At, last.Failed)
	} else {
		said.Last = nil
	}
	p.said = said
}

var (
	exitsSeen    = map[baton.Instant]*[2]baton.Exit{}
	failuresSeen = map[[2]string]*baton.Failure{}
)

func internExit(at baton.Instant, failed bool) *baton.Exit {
	if exitsSeen[at] == nil {
		exitsSeen[at] = &[2]baton.Exit{{At: at}, {At: at, Failed: true}}
	}
	if failed {
		return &exitsSeen[at][1]
	}
	return &exitsSeen[at][0]
}

func (n *node) setLedger(ledger baton.Ledger) {
	if f := ledger.Failure; f != nil {
		key := [2]string{f.Revision, f.Pod}
		if failuresSeen[key] == nil {
			failuresSeen[key] = &baton.Failure{Revision: f.Revision, Pod: f.Pod}
		}
		ledger.Failure = failuresSeen[key]
	}
	n.ledger, n.hasLedger = ledger, true
}

func (n *node) String() string {
	var text strings.Builder
	l := n.ledger
	fmt.Fprintf(&text, "proven=%s trial=%s granted=%t retired=%s recalled=%t", l.Proven, l.Trial, l.Granted, l.Retired, l.Recalled)
	if l.Failure != nil {
		fmt.Fprintf(&text, " failure=%s/%s", l.Failure.Revision, l.Failure.Pod)
	}
	fmt.Fprintf(&text, " grant=%s", n.grant.pod)
	for _, p := range n.processes {
		if p.stage != dead {
			fmt.Fprintf(&text, " %s:%s/%d", p.said.Key, p.said.Phase, p.said.Strikes)
		}
	}
	return text.String()
}
