package model

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/baton"
)

// check returns the invariant that a transition breaks, or nil.
func (w *world) check(before, n *node) error {
	programs, holders := 0, 0
	for i := range n.processes {
		if n.processes[i].hasProgram() {
			programs++
		}
		if n.processes[i].said.Holds() {
			holders++
		}
	}
	proven, failure := slotOf(n.ledger.Proven), n.ledger.Failure
	granted := n.grant.pod != "" && (before.grant.pod != n.grant.pod || n.grant.age < before.grant.age)
	switch {
	case programs > 1 || holders > 1:
		return errors.New("two hold the baton")
	case proven == nobody && before.ledger.Proven != "" && n.hasLedger:
		return errors.New("the proven revision was taken away")
	case proven != nobody && n.ledger.Proven != before.ledger.Proven && n.behaviours[proven] != works:
		return errors.New("a revision that does not work is proven")
	case proven != nobody && (!n.records[proven] || !n.manifests[proven]):
		return errors.New("the proven revision has no checkpoint on disk")
	case granted && n.failed[slotOf(n.grant.pod)] && n.grant.revision != n.ledger.Proven:
		return errors.New("a pod that failed is granted again")
	case failure != nil && failure.Pod != "" && n.faults == 0 && n.behaviours[slotOf(failure.Revision)] == works:
		return errors.New("a good revision stood down with no fault")
	}
	return nil
}

// hopeless reports whether the node has nothing that could serve.
func (w *world) hopeless(n *node) bool {
	good := func(revision string) bool { return revision != "" && n.behaviours[slotOf(revision)] == works }
	if !n.hasLedger {
		return false
	}
	if proven := slotOf(n.ledger.Proven); proven != nobody && n.behaviours[proven] == idles {
		// A ready holder gives way only to a granted parent.
		return !w.parentIsGood(n)
	}
	// Without the API, a parent may never be heard of.
	return !n.hasTemporary && !good(n.ledger.Proven) && (!n.ledger.Granted || !good(n.ledger.Trial)) && !good(n.ledger.Retired) &&
		(!w.parentIsGood(n) || !w.apiIsUp(n))
}

func (w *world) parentIsGood(n *node) bool {
	if n.pod == nobody {
		return false
	}
	revision := w.revisionIn(int(n.pod))
	return n.behaviours[revision] == works && !n.ledger.Bars(keys[n.pod], keys[revision])
}

// content reports whether the node may stay as it is for ever.
func (w *world) content(n *node) bool {
	if w.parentIsGood(n) {
		return w.parentServesProven(n, w.view(n)) && !n.hasTemporary
	}
	return n.serves()
}

// vertex is what is kept of a state: enough to find the way to it, and to where it leads by itself.
type vertex struct {
	from  int32
	via   label
	next  []int32
	atEnd bool // nothing more is asked of the paths that reach it
}

// explore visits every state breadth first, so that the history in an error is a shortest one.
func (w *world) explore(faults int) (states int, err error) {
	start := w.start()
	seed := maphash.MakeSeed()
	// A 64-bit hash stands for a state. Among a million, the chance that two collide is below one in ten million.
	seen := map[uint64]int32{maphash.Comparable(seed, start): 0}
	graph, queue := []vertex{{from: -1}}, []*node{&start}
	var after node
	for at := 0; at < len(graph) && err == nil; at++ {
		n := queue[at]
		queue[at] = nil
		w.moves(n, faults, func(via label, byItself bool, change func(*node)) {
			after = *n
			change(&after)
			hash := maphash.Comparable(seed, after)
			id, known := seen[hash]
			if !known {
				id = int32(len(graph))
				seen[hash] = id
				graph, queue = append(graph, vertex{from: int32(at), via: via}), append(queue, new(after))
			}
			if byItself {
				graph[at].next = append(graph[at].next, id)
			}
			if broken := w.check(n, &after); broken != nil && err == nil {
				err = fmt.Errorf("%w:\n%s", broken, w.tell(append(history(graph, int32(at)), via)))
			}
		})
		graph[at].atEnd = w.hopeless(n) || len(graph[at].next) == 0 && w.content(n)
	}
	if err == nil {
		if path := endless(graph); path != nil {
			err = fmt.Errorf("the node never settles with the right contender serving:\n%s", w.tell(path))
		}
	}
	return len(graph), err
}

// moves offers every transition from a state.
func (w *world) moves(n *node, faults int, offer func(via label, byItself bool, change func(*node))) {
	of := func(byItself bool, faults, events int8) mover {
		return func(who, does string, change func(*node)) {
			offer(label{who, does}, byItself, func(n *node) {
				change(n)
				n.faults, n.events = n.faults+faults, n.events+events
				w.tidy(n)
			})
		}
	}
	w.progress(n, of(true, 0, 0))
	if int(n.faults) < faults {
		w.faults(n, of(false, 1, 0))
	}
	if int(n.events) < len(w.events) {
		w.events[n.events](w, n, of(false, 0, 1))
	}
}

// endless returns a path that, with no further fault, goes round in a circle or stops short of an end, or nil.
func endless(graph []vertex) []label {
	const open, closed = 1, 2
	marks := make([]uint8, len(graph))
	var walk func(at int32) (path []label, found bool)
	walk = func(at int32) ([]label, bool) {
		if graph[at].atEnd || marks[at] == closed {
			return nil, false
		}
		if marks[at] == open || len(graph[at].next) == 0 {
			return history(graph, at), true
		}
		marks[at] = open
		for _, next := range graph[at].next {
			if path, found := walk(next); found {
				return path, true
			}
		}
		marks[at] = closed
		return nil, false
	}
	for at := range graph {
		if path, found := walk(int32(at)); found {
			return append(path, label{})
		}
	}
	return nil
}

func history(graph []vertex, at int32) (path []label) {
	for ; graph[at].from >= 0; at = graph[at].from {
		path = append(path, graph[at].via)
	}
	slices.Reverse(path)
	return path
}

// tell replays a path. An empty label stands for some of what then happens by itself.
func (w *world) tell(path []label) string {
	var text strings.Builder
	n := w.start()
	if path[len(path)-1] == (label{}) {
		path = append(path, make([]label, 24)...)
	}
	for _, step := range path {
		before, done := n, false
		w.moves(&before, 100, func(via label, byItself bool, change func(*node)) {
			if !done && (via == step || step == label{} && byItself) {
				change(&n)
				done = true
				fmt.Fprintf(&text, "%-60s %s\n", via.who+": "+via.does, &n)
			}
		})
	}
	return text.String()
}

// start returns a blank node, or one on which the first pod has come to serve revision A.
func (w *world) start() node {
	n := node{pod: firstPod, hasTemporary: w.blank, behaviours: w.behaviours}
	if w.blank {
		return n
	}
	ledger := baton.Ledger{Proven: keys[revA]}
	if w.retired {
		ledger.Retired, n.records[revC] = keys[revC], true
	}
	n.setLedger(ledger)
	n.records[revA], n.manifests[revA] = true, true
	for range 100 {
		before, done := n, false
		w.progress(&before, func(_, _ string, change func(*node)) {
			if !done {
				change(&n)
				w.tidy(&n)
				done = true
			}
		})
	}
	return n
}
