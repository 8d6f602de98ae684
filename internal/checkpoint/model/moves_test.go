package model

import (
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
)

// rules are the functions that a test may mutate.
type rules struct {
	mayTake  func(baton.View, baton.Contender, time.Duration) bool
	mustStop func(baton.View, baton.Contender, time.Duration) *baton.Exit
	resume   func(baton.Contender, baton.Instant) baton.Contender
	next     func(checkpoint.Observed) checkpoint.Step
}

var realRules = rules{baton.MayTake, baton.MustStop, baton.Resume, checkpoint.Next}

// world is a story, and the rules under which it is played.
type world struct {
	story
	rules
}

type label struct{ who, does string }

// mover offers one transition: change is applied to a copy of the node.
type mover func(who, does string, change func(*node))

func (w *world) view(n *node) baton.View {
	view := baton.View{Now: now, Ledger: n.ledger, LedgerLost: !n.hasLedger, SelfGranting: w.component == component.Checkpointer}
	if g := n.grant; g.pod != "" {
		view.Grant = &baton.Grant{ID: grantID, Pod: g.pod, Revision: g.revision, At: now - baton.Instant(g.age), StartUp: g.startUp}
	}
	view.Contenders = make([]baton.Contender, 0, 4)
	for i := range n.processes {
		if said := &n.processes[i].said; said.Key != "" {
			view.Contenders = append(view.Contenders, *said)
		}
	}
	return view
}

func (w *world) apiIsUp(n *node) bool { return w.component != component.APIServer || n.serves() }

func (w *world) checkpointerRuns(n *node) bool {
	return w.component != component.Checkpointer || n.serves()
}

func (w *world) revisionIn(slot int) int {
	switch {
	case slot < firstPod:
		return slot
	case slot == temporary:
		return revA
	}
	return w.pods[slot-firstPod]
}

// wanted reports whether the kubelet runs a slot's pod. It removes none until it has reached the API.
func (w *world) wanted(n *node, slot int) bool {
	switch stays := n.processes[slot].stage != dead && !n.reachedAPI; {
	case slot < firstPod:
		return n.manifests[slot] || stays
	case slot == temporary:
		return n.hasTemporary || stays
	}
	return slot == int(n.pod) && n.reachedAPI
}

// tidy works out what follows from a transition without being a write.
func (w *world) tidy(n *node) {
	n.reachedAPI = n.reachedAPI || w.apiIsUp(n)
	n.informed = w.checkpointerRuns(n) && (n.informed || w.apiIsUp(n))
	if !n.informed {
		n.saved = 0
	}
	if n.server() == nil {
		n.workingFor = 0
	}
	if n.server() != nil || !w.checkpointerRuns(n) {
		n.unservedFor = 0
	}
	for slot := range n.processes {
		p := &n.processes[slot]
		if p.said.Holds() {
			n.freeFor = 0
		}
		if slot >= firstPod && slot != int(n.pod) && p.stage == dead && !p.orphan && n.grant.pod != keys[slot] && !w.wanted(n, slot) {
			*p, n.failed[slot] = process{}, false
		}
	}
}

// writes offers all that the node's processes can do at this instant.
func (w *world) writes(n *node, move mover) {
	view := w.view(n)
	for slot := range n.processes {
		w.contend(n, view, slot, move)
	}
	if w.checkpointerRuns(n) {
		w.keep(n, view, move)
	}
	if n.hasTemporary && w.parentServesProven(n, view) {
		move("bootstrap", "removes the temporary pod", func(n *node) { n.hasTemporary = false })
	}
}

func (w *world) parentServesProven(n *node, view baton.View) bool {
	holder := view.Holder()
	return n.serves() && view.Attempting(holder) && slotOf(holder.Key) == int(n.pod) && holder.Revision == n.ledger.Proven
}

// contend follows the package supervisor.
func (w *world) contend(n *node, view baton.View, slot int, move mover) {
	p, wanted := &n.processes[slot], w.wanted(n, slot)
	me, overran := p.said, p.overran
	do := func(does string, next stage, said baton.Contender, failing bool) {
		move(keys[slot], does, func(n *node) {
			p := &n.processes[slot]
			p.publish(said)
			if p.overran = 0; failing && (next == stopping || p.stage == stopping) {
				p.overran = overran
			}
			p.stage, p.failing, p.orphan, p.runs = next, failing, false, int8(w.revisionIn(slot))
			n.failed[slot] = n.failed[slot] || failing && view.Attempting(me) && me.Revision != n.ledger.Proven
		})
	}
	in := func(phase baton.Phase) baton.Contender { c := me; c.Phase = phase; return c }
	switch {
	case p.orphan:
		do("its orphaned program dies", dead, me, false)
	case p.stage == dead && wanted:
		do("starts", contending, w.resume(newcomer(me, slot), now), false)
	case p.stage == dead:
	case p.stage == contending && !wanted:
		me.Alive = false
		do("leaves", dead, me, false)
	case n.grant.pod == me.Key && me.Accepted != grantID && (p.stage == contending || p.stage == locked || p.stage == running):
		me.Accepted = grantID
		do("accepts the grant", p.stage, me, false)
	case p.stage == contending && me.Phase == baton.Waiting:
		do("announces itself", contending, in(baton.Announced), false)
	case p.stage == contending:
		if n.lockIsFree() && w.mayTake(view, me, n.freeFor) {
			do("locks", locked, me, false)
		}
	case p.stage == locked && w.mayTake(view, me, n.freeFor):
		do("takes the baton", taken, baton.Take(view, me), false)
	case p.stage == locked, p.stage == released:
		do("unlocks", contending, me, false)
	case p.stage == taken:
		do("starts its program", running, me, false)
	case p.stage == stopping:
		do("its program stops", ended, me, p.failing)
	case p.stage == ended:
		do("releases", released, baton.Release(me, baton.Exit{At: now, Failed: p.failing, Overran: p.overran}), false)
	case !wanted:
		do("is stopped with its pod", stopping, in(baton.Unready), false)
	case baton.MayAdopt(view, me):
		do("adopts the grant", running, baton.Adopt(view, me), false)
	default:
		var ailingFor time.Duration
		if me.Phase == baton.Unready {
			ailingFor = now.Sub(me.TookAt)
		}
		if exit := w.mustStop(view, me, ailingFor); exit != nil {
			overran = exit.Overran
			do(exit.Reason, stopping, in(baton.Unready), exit.Failed)
		}
		switch does := n.behaviours[p.runs]; {
		case does == exits:
			do("its program exits", ended, me, true)
		case does == hangs && me.Phase == baton.Ready:
			do("becomes unready", running, in(baton.Unready), false)
		case does != hangs && me.Phase == baton.Unready && ailingFor >= n.startsIn:
			ready := in(baton.Ready)
			ready.StartUp = max(startUp, n.startsIn)
			do("becomes ready", running, ready, false)
		}
	}
}

func newcomer(earlier baton.Contender, slot int) baton.Contender {
	switch {
	case earlier.Key != "":
		return earlier
	case slot < firstPod:
		return baton.Contender{Role: baton.Checkpoint, Key: keys[slot], Revision: keys[slot]}
	case slot == temporary:
		return baton.Contender{Role: baton.Temporary, Key: keys[slot]}
	}
	return baton.Contender{Role: baton.Parent, Key: keys[slot]}
}

// keep follows the package agent.
func (w *world) keep(n *node, view baton.View, move mover) {
	const who = "checkpointer"
	if n.hasLedger && shelve(n, move) {
		return
	}
	o := checkpoint.Observed{View: view, UnservedFor: n.unservedFor, Recallable: true}
	if n.informed && n.pod != nobody {
		o.Parent = &checkpoint.Parent{UID: keys[n.pod], Revision: keys[w.revisionIn(int(n.pod))]}
	}
	if checkpoint.NeedsEvidence(o) {
		o.Evidence = checkpoint.Evidence{Works: n.serves(), For: n.workingFor}
	}
	switch step := w.next(o); step.Action {
	case checkpoint.Record:
		if trial := slotOf(step.Ledger.Trial); trial != nobody && !n.records[trial] {
			move(who, "saves a record", func(n *node) { n.records[trial], n.saved = true, int8(trial)+1 })
		} else {
			move(who, step.Why, func(n *node) { n.setLedger(step.Ledger); n.saved = 0 })
		}
	case checkpoint.Grant:
		move(who, "grants", func(n *node) { n.setGrant(o.Parent.UID, o.Parent.Revision, view.Holder().StartUp) })
	case checkpoint.Revoke:
		move(who, "revokes", func(n *node) { n.setGrant("", "", 0) })
	case checkpoint.Wait, checkpoint.Replace:
	}
}

// shelve offers the next write of store.Follow, and reports whether there is one.
func shelve(n *node, move mover) bool {
	saved := int(n.saved) - 1
	for _, revision := range []string{n.ledger.Proven, n.ledger.Trial, "A", "B", "C"} {
		slot := slotOf(revision)
		switch active, kept := checkpoint.Active(n.ledger, revision); {
		case slot == nobody || !n.records[slot]:
		case n.manifests[slot] != active:
			move("checkpointer", "moves a manifest", func(n *node) { n.manifests[slot] = active })
			return true
		case !kept && slot != saved:
			move("checkpointer", "removes a record", func(n *node) { n.records[slot] = false })
			return true
		}
	}
	return false
}

// waits are the steps in which time passes, until somebody has something to do.
var waits = [...]int{2, 2, 2, 4, 5, 5, 10, 15, 15, 15, 45, 120, 240, 600}

// progress offers all that happens without a fault or an operator.
func (w *world) progress(n *node, move mover) {
	busy := false
	w.writes(n, func(who, does string, change func(*node)) { busy = true; move(who, does, change) })
	if busy {
		return
	}
	later := *n
	for _, seconds := range waits {
		later.pass(time.Duration(seconds) * time.Second)
		w.tidy(&later)
		if w.writes(&later, func(string, string, func(*node)) { busy = true }); busy {
			break
		}
	}
	if later != *n {
		move("time", "passes", func(n *node) { *n = later })
	}
}

// faults offers all that can go wrong at this instant.
func (w *world) faults(n *node, move mover) {
	view := w.view(n)
	for slot := range n.processes {
		p := &n.processes[slot]
		onTrial := view.Attempting(p.said) && p.said.Revision != n.ledger.Proven
		if p.stage != dead {
			move(keys[slot], "IS KILLED", func(n *node) {
				p := &n.processes[slot]
				p.orphan, p.stage, p.failing, p.said.Alive = p.hasProgram(), dead, false, false
				p.overran = 0
				n.failed[slot] = n.failed[slot] || onTrial
			})
		}
		if p.stage == running {
			move(keys[slot], "ITS PROGRAM IS KILLED", func(n *node) {
				n.processes[slot].stage, n.processes[slot].failing = ended, true
				n.failed[slot] = n.failed[slot] || onTrial
			})
		}
	}
	if w.component != component.Checkpointer {
		move("checkpointer", "IS KILLED", func(n *node) { n.informed, n.workingFor, n.unservedFor, n.saved = false, 0, 0, 0 })
	}
	move("the node", "STALLS", func(n *node) { n.pass(20 * time.Second) })
	move("the power", "IS CUT", func(n *node) {
		n.setGrant("", "", 0)
		n.processes, n.reachedAPI, n.informed, n.freeFor, n.unservedFor = [slots]process{}, false, false, 0, 0
		for slot := range n.failed {
			n.failed[slot] = n.failed[slot] && n.ledger.Failure != nil && n.ledger.Failure.Pod == keys[slot]
		}
	})
}
