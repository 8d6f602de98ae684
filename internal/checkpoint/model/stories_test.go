package model

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
)

var faults = flag.Int("faults", 0, "how many faults each story may have, instead of its own number")

// story is what happens to a node on purpose. Each event may come at any moment after the one before, or never.
type story struct {
	name      string
	component component.Name
	// blank starts with the temporary pod alone, and retired with C as the revision before A.
	blank, retired bool
	behaviours     [firstPod]behaviour
	// pods are the revisions of the DaemonSet's pods, in order.
	pods   [temporary - firstPod]int
	events []event
	faults int
}

type event func(*world, *node, mover)

func nextPod(w *world, n *node, move mover) {
	if w.apiIsUp(n) {
		move("kubectl", "REPLACES THE POD", func(n *node) { n.pod++ })
	}
}

func deleteDaemonSet(w *world, n *node, move mover) {
	if w.apiIsUp(n) {
		move("kubectl", "DELETES THE DAEMONSET", func(n *node) { n.pod = nobody })
	}
}

func rot(into behaviour) event {
	return func(_ *world, _ *node, move mover) {
		move("A", "STOPS WORKING", func(n *node) { n.behaviours[revA] = into })
	}
}

func slowDown(_ *world, _ *node, move mover) {
	move("the disk", "BECOMES SLOW", func(n *node) { n.startsIn = baton.LongDeadline + 10*time.Second })
}

func withdraw(_ *world, n *node, move mover) {
	if previous := slotOf(n.ledger.Retired); previous != nobody {
		move("bootstrap", "WITHDRAWS THE PROVEN REVISION", func(n *node) {
			n.manifests[previous] = true
			n.setLedger(checkpoint.Withdraw(n.ledger))
		})
	}
}

func loseLedger(_ *world, _ *node, move mover) {
	move("the disk", "LOSES THE LEDGER", func(n *node) { n.ledger, n.hasLedger = baton.Ledger{}, false })
}

func change(name component.Name, b behaviour) story {
	return story{
		name: fmt.Sprint("a change that ", b), component: name, faults: 1,
		behaviours: [...]behaviour{works, b, works}, pods: [...]int{revA, revB, revB}, events: []event{nextPod},
	}
}

func (s story) then(name string, pod int, e event) story {
	s.name, s.pods[2], s.events, s.faults = s.name+", "+name, pod, append(s.events[:1:1], e), 1
	return s
}

// faultless is for a story that has too many states to be told with a fault on every run.
func (s story) faultless() story {
	s.faults = 0
	return s
}

func stories() (all []story) {
	for _, name := range []component.Name{component.APIServer, component.Checkpointer} {
		all = append(all,
			story{name: "the hand-off", component: name, blank: true, faults: 2},
			story{
				name: "a hand-off to a pod that exits, mended", component: name, blank: true,
				behaviours: [...]behaviour{works, exits, works}, pods: [...]int{revB, revC, revC}, events: []event{nextPod},
			},
			story{name: "a lost ledger", component: name, events: []event{loseLedger}, faults: 2},
			change(name, works), change(name, exits), change(name, hangs), change(name, idles),
			change(name, works).then("withdrawn", revB, withdraw),
			change(name, works).then("undone", revA, nextPod).faultless(),
			change(name, works).then("deleted", revB, deleteDaemonSet),
			change(name, idles).then("deleted", revB, deleteDaemonSet),
			change(name, idles).then("undone", revA, nextPod).faultless(),
			change(name, exits).then("mended", revC, nextPod).faultless(),
			change(name, hangs).then("tried again", revB, nextPod),
		)
	}
	for _, b := range []behaviour{exits, hangs} {
		all = append(all, story{
			name: fmt.Sprint("the proven revision ", b), component: component.APIServer, retired: true, events: []event{rot(b)}, faults: 1,
		})
	}
	for _, b := range []behaviour{exits, hangs, idles} {
		all = append(all, story{
			name: fmt.Sprint("the proven revision ", b, ", and a change cures it"), component: component.Scheduler,
			pods: [...]int{revA, revB, revB}, events: []event{rot(b), nextPod},
		})
	}
	for _, b := range []behaviour{exits, hangs} {
		all = append(all, story{
			name: fmt.Sprint("the proven revision ", b, ", and a parent takes over ungranted"), component: component.Checkpointer,
			pods: [...]int{revA, revB, revB}, events: []event{rot(b), nextPod},
		})
	}
	return append(all,
		story{name: "a start that outlasts every deadline", component: component.Etcd, events: []event{slowDown}, faults: 1},
		story{name: "a start that outlasts every deadline, with a rival", component: component.Etcd, retired: true, events: []event{slowDown}, faults: 1},
	)
}

func TestEveryReachableState(t *testing.T) {
	total := 0
	for _, s := range stories() {
		t.Run(string(s.component)+"/"+s.name, func(t *testing.T) {
			if *faults > 0 {
				s.faults = *faults
			} else if testing.Short() || raceDetector {
				s.faults = max(s.faults-1, 0)
			}
			states, err := (&world{s, realRules}).explore(s.faults)
			if total += states; err != nil {
				t.Error(err)
			}
			t.Logf("%d states with up to %d faults", states, s.faults)
		})
	}
	t.Logf("%d states in all", total)
}

func TestABrokenRuleIsCaught(t *testing.T) {
	for _, test := range []struct {
		name   string
		does   behaviour
		mutate func(*rules)
		want   string
	}{
		{"readiness passes for proof", idles, func(r *rules) {
			r.next = func(o checkpoint.Observed) checkpoint.Step { o.Evidence.Works = true; return checkpoint.Next(o) }
		}, "does not work is proven"},
		{"a holder has no deadline", hangs, func(r *rules) {
			r.mustStop = func(v baton.View, me baton.Contender, _ time.Duration) *baton.Exit { return baton.MustStop(v, me, 0) }
		}, "never settles"},
		{"a kill is forgotten", works, func(r *rules) {
			r.resume = func(c baton.Contender, now baton.Instant) baton.Contender {
				c.Phase = baton.Waiting
				return baton.Resume(c, now)
			}
		}, "granted again"},
		{"only a parent takes the baton", works, func(r *rules) {
			r.mayTake = func(v baton.View, me baton.Contender, freeFor time.Duration) bool {
				return (me.Role == baton.Parent || v.Ledger.Trial == "") && baton.MayTake(v, me, freeFor)
			}
		}, "never settles"},
	} {
		w := world{change(component.APIServer, test.does), realRules}
		test.mutate(&w.rules)
		if _, err := w.explore(1); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("when %s: got %v, want %q", test.name, err, test.want)
		}
	}
}
