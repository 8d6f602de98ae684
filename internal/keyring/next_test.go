package keyring

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/roster"
)

// In the model a file is its rank, and a key its generation.
const (
	rotations = 2
	none      = -1
)

var _, chain = versions(rendered, 3*rotations)

func writesWith(rank int) int { return (rank + 1) / 3 }

func reads(rank, key int) bool { return key == rank/3 || key == (rank+2)/3 }

type machine struct {
	listed, joining, noAPI bool
	disk, loaded           int
	// writing is the key of a write that has yet to reach etcd.
	writing int
}

func (m machine) servesAPI() bool { return m.listed && !m.noAPI }

// world's last machine joins at some point.
type world struct {
	machines [3]machine
	stored   [rotations + 1]bool
	// sealed is the file that the controller is about to put into the roster.
	sealed int
	// goal is 0 while no command runs. decided is a step that has yet to take effect, even after its command has died.
	goal    int
	decided move
}

type move struct {
	action       Action
	node, is, to int
	// fenced means that the roster has been written since the step was decided.
	fenced bool
}

func (w world) observe() (servers []Server) {
	for i, m := range w.machines {
		s := Server{Name: strconv.Itoa(i), File: chain[m.disk], NoAPI: m.noAPI, Loaded: chain[m.loaded].Hash}
		if s.Drained = m.writing == none || m.writing == writesWith(m.loaded); m.joining {
			s.Phase = roster.Joining
		}
		if m.listed {
			servers = append(servers, s)
		}
	}
	return servers
}

// decide is one round of the command. spoil lets a test take a safeguard away.
func (w world) decide(spoil func(*Server)) (_ world, action Action) {
	c := Cluster{Servers: w.observe()}
	for i := range c.Servers {
		spoil(&c.Servers[i])
	}
	if _, refused := Refusal(c.Servers); w.goal == 0 && !refused {
		goal, _ := Goal(c.Servers)
		w.goal = min(goal, rotations)
	}
	step := Next(c, w.goal)
	if step.Action == Count {
		c.Census = &Census{Secrets: 1}
		for key, used := range w.stored {
			if used && key != writesWith(step.Node.File.Rank()) {
				c.Census.Stale = []string{"a/b"}
			}
		}
		step = Next(c, w.goal)
	}
	node, _ := strconv.Atoi(step.Node.Name)
	switch step.Action {
	case Lead:
		w.decided = move{action: Lead, node: node, is: step.Node.File.Rank(), to: step.Node.File.Rank() + 1}
	case Copy:
		w.decided = move{action: Copy, node: node, is: step.Node.File.Rank(), to: step.From.File.Rank(), fenced: true}
	case Rewrite:
		w.stored = [rotations + 1]bool{}
		w.stored[writesWith(w.machines[0].loaded)] = true
	case Done:
		w.goal = 0
	}
	return w, step.Action
}

func (w world) act(fence bool) world {
	switch d := w.decided; {
	case !d.fenced:
		if w.decided.fenced = true; fence {
			w.sealed = none
		}
		return w
	case w.machines[d.node].disk == d.is:
		w.machines[d.node].disk = d.to
	}
	w.decided = move{}
	return w
}

// events returns every world that can follow, other than by a step of the command.
func (w world) events(fence bool) (next []world) {
	after := func(change func(*world)) {
		changed := w
		change(&changed)
		next = append(next, changed)
	}
	after(func(w *world) { w.goal = 0 })
	after(func(w *world) { w.goal, w.decided = 0, move{} })
	for i, m := range w.machines {
		if m.servesAPI() {
			after(func(w *world) { w.machines[i].loaded = m.disk })
			after(func(w *world) { w.machines[i].loaded, w.machines[i].writing = m.disk, none }) // a power cut
			after(func(w *world) { w.machines[i].writing = writesWith(m.loaded) })
			if m.writing != none {
				after(func(w *world) { w.stored[m.writing], w.machines[i].writing = true, none })
			}
			if !w.machines[2].listed {
				after(func(w *world) { w.sealed = m.disk })
			}
		}
	}
	if w.sealed != none {
		after(func(w *world) {
			w.machines[2], w.sealed = machine{listed: true, joining: true, disk: w.sealed, loaded: w.sealed, writing: none}, none
			if fence && !w.decided.fenced {
				w.decided = move{}
			}
		})
	}
	after(func(w *world) { w.machines[2].joining = false })
	return next
}

func (w world) fault() string {
	needed := w.stored
	for _, m := range w.machines {
		if m.writing != none {
			needed[m.writing] = true
		}
	}
	for key, used := range needed {
		for i, m := range w.machines {
			if used && (m.listed && !reads(m.disk, key) || m.servesAPI() && !reads(m.loaded, key)) {
				return fmt.Sprintf("machine %d cannot read with key %d in %+v", i, key, w)
			}
		}
	}
	return ""
}

// finishes reports whether a command that is left in peace ends its rotation.
func (w world) finishes() bool {
	w.goal, w.decided, w.machines[2].joining = 0, move{}, false
	for range 50 {
		var action Action
		for w, action = w.decide(func(*Server) {}); w.decided != (move{}); {
			w = w.act(true)
		}
		if action == Done {
			return true
		}
		for i, m := range w.machines {
			w.machines[i].loaded, w.machines[i].writing = m.disk, none
		}
	}
	return false
}

func explore(second machine, fence bool, spoil func(*Server), visit func(world)) (fault string, states int) {
	first := world{sealed: none, machines: [3]machine{{listed: true}, second}}
	for i := range first.machines {
		first.machines[i].writing = none
	}
	first.stored[0] = true
	seen := map[world]bool{first: true}
	for queue := []world{first}; len(queue) > 0; queue = queue[1:] {
		w := queue[0]
		if fault := w.fault(); fault != "" {
			return fault, len(seen)
		}
		visit(w)
		next := w.events(fence)
		if w.decided == (move{}) {
			decided, _ := w.decide(spoil)
			next = append(next, decided)
		} else {
			next = append(next, w.act(fence))
		}
		for _, w := range next {
			if !seen[w] {
				seen[w], queue = true, append(queue, w)
			}
		}
	}
	return "", len(seen)
}

func TestEverySecretIsReadableThroughEveryInterruption(t *testing.T) {
	for name, second := range map[string]machine{"one master": {}, "two masters": {listed: true}, "a master and an etcd node": {listed: true, noAPI: true}} {
		highest := 0
		fault, states := explore(second, true, func(*Server) {}, func(w world) {
			// The other fields do not bear on what a new command does.
			if highest = max(highest, w.machines[0].disk); w.goal == 0 && w.decided == (move{}) && w.sealed == none && !w.finishes() {
				t.Fatalf("%s: no rotation can be finished from %+v", name, w)
			}
		})
		if t.Logf("%s: %d states", name, states); fault != "" || highest != 3*rotations {
			t.Errorf("%s: reached version %d: %s", name, highest, fault)
		}
	}
}

func TestEachSafeguardIsNeeded(t *testing.T) {
	for name, spoil := range map[string]func(*Server){
		"the proof of loading": func(s *Server) { s.Loaded = s.File.Hash },
		"the wait for writes":  func(s *Server) { s.Drained = true },
		"the fence":            func(*Server) {},
	} {
		if fault, _ := explore(machine{listed: true}, name != "the fence", spoil, func(world) {}); fault == "" {
			t.Errorf("nothing goes wrong without %s", name)
		}
	}
}

func TestRefusals(t *testing.T) {
	_, strangers := versions(strings.Replace(rendered, "b2xk", "bmV3", 1), 1)
	for want, spoil := range map[string]func(*Server){
		"n2 is joining":           func(s *Server) { s.Phase = roster.Joining },
		"n2 is leaving":           func(s *Server) { s.Phase = roster.Leaving },
		"n2 does not answer":      func(s *Server) { *s = Server{Name: "n2"} },
		"n2: KMS":                 func(s *Server) { *s = Server{Name: "n2", Obstacle: "KMS"} },
		"does not say which keys": func(s *Server) { s.Loaded = "" },
		"etcd member of n2":       func(s *Server) { s.NoAPI, s.Behind = true, "refused" },
		"different keys":          func(s *Server) { s.File = strangers[0] },
		"n2 and n1 have":          func(s *Server) { s.File = chain[3] },
		"or providers":            func(s *Server) { s.File.Rest = "other" },
	} {
		servers := []Server{{Name: "n1", File: chain[0], Loaded: chain[0].Hash}, {Name: "n2", File: chain[0], Loaded: chain[0].Hash}}
		spoil(&servers[1])
		if step := Next(Cluster{Servers: servers}, 1); step.Action != Refuse || !strings.Contains(step.Why, want) {
			t.Errorf("want a refusal with %q, got %+v", want, step)
		}
	}
	promoted := []Server{{Name: "n1", File: chain[2], Loaded: chain[2].Hash, Drained: true}}
	for _, c := range []Cluster{{}, {Servers: promoted, Census: &Census{}}} {
		if step := Next(c, 1); step.Action != Refuse {
			t.Errorf("%+v: got %+v", c, step)
		}
	}
}
