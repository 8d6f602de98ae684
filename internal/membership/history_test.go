package membership_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/component"
	. "keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

const histories = 200

// history is one seeded run of operators' wishes and slips, failures, and controllers that crash or linger.
type history struct {
	*world
	t      *testing.T
	seed   uint64
	random *rand.Rand
	log    []string
	taken  map[Action]int
	// late is a step that a replaced leader has yet to send, and lateVersion the roster that it saw.
	late        Step
	lateVersion int
	reshapes    bool
}

func TestHistoriesKeepThePromisesAndSettle(t *testing.T) {
	taken := map[Action]int{}
	for seed := range uint64(histories) {
		h := &history{world: newWorld(seed%5 == 0, seed%2 == 0), t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), taken: taken}
		// Two seeds in three also move etcd to and fro, and give Events their own.
		if h.reshapes = !h.ExternalEtcd && seed%3 != 0; h.reshapes && seed%2 == 1 {
			first := h.machines[0]
			h.DedicatedEtcd, first.Roles, first.Lends = true, []roster.Role{roster.ControlPlane, roster.Etcd}, true
		}
		h.Events = h.reshapes
		for range 300 {
			if h.random.IntN(3+int(seed%7)) == 0 {
				h.disturb()
			}
			h.tick(true)
		}
		h.settle()
	}
	for action := WriteRoster; action <= DeleteRecord; action++ {
		if taken[action] < histories/20 {
			t.Errorf("action %d was taken only %d times", action, taken[action])
		}
	}
}

func (h *history) note(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf("%s: ", h.now)+fmt.Sprintf(format, args...))
}

func (h *history) require(holds bool, promise string) {
	if h.t.Helper(); !holds {
		h.t.Fatalf("seed %d: %s\n%s\npending:\n%s", h.seed, promise, strings.Join(h.log[max(0, len(h.log)-40):], "\n"), text(Pending(h.observe())))
	}
}

func (h *history) disturb() {
	m := h.machines[h.random.IntN(len(h.machines))]
	choices := [][]roster.Role{master, master, master, master, nil, nil, {roster.APIServer}, {roster.Etcd}, {roster.APIServer, roster.Etcd}}
	switch dice := h.random.IntN(44); {
	case dice >= 40 && !h.reshapes:
	case dice >= 42:
		h.DedicatedEtcd = !h.DedicatedEtcd
		h.note("dedicated etcd: %t", h.DedicatedEtcd)
	case dice == 41:
		h.Events = h.random.IntN(3) > 0
		h.note("etcd for Events: %t", h.Events)
	case dice == 40:
		h.note("%s loses its log of Events", m.Name)
		m.eventsData = ""
	case m.Key == nil:
		h.note("%s joins again", m.Name)
		h.join(m, roster.ControlPlane)
	case dice < 16:
		h.label(m, choices[h.random.IntN(len(choices))])
		h.note("%s is labelled %v", m.Name, m.Roles)
	case dice < 20:
		h.note("%s loses power", m.Name)
		m.off = true
	case dice < 28:
		h.note("the operator mends what can be mended")
		h.mend()
	case dice < 30:
		h.note("%s is to be removed", m.Name)
		m.Remove = true
	case dice < 31:
		h.note("the Node %s is deleted", m.Name)
		m.deleteNode()
	case dice < 32:
		h.note("the kubelet of %s restarts", m.Name)
		h.register(m)
	case dice < 33:
		h.note("the roster is deleted")
		h.Servers = nil
		h.version++
	case dice < 34:
		h.note("all labels are removed")
		for _, m := range h.machines {
			h.label(m, nil)
		}
	case dice < 36 && !m.off && !m.Remove:
		m.Address = h.freshAddress()
		m.state.Address = m.Address
		h.note("%s moves to %s", m.Name, m.Address)
	case dice < 38:
		h.note("the controller restarts")
		h.since = nil
	default:
		h.now += SilenceLimit
	}
}

// mend switches every machine on, and follows the remedies.
func (h *history) mend() {
	for _, m := range h.machines {
		m.off = false
		h.register(m)
	}
	for _, refusal := range Pending(h.observe()) {
		if !strings.HasPrefix(refusal.Node, "n") {
			continue
		}
		switch m, s := h.named(refusal.Node), roster.Find(h.Servers, refusal.Node); {
		case strings.HasPrefix(refusal.Remedy, "kubectl label") && strings.HasSuffix(refusal.Remedy, "-"):
			h.label(m, slices.DeleteFunc(slices.Clone(m.Roles), func(r roster.Role) bool { return r == roster.Etcd }))
		case strings.HasPrefix(refusal.Remedy, "kubectl label"):
			name := strings.Fields(refusal.Remedy)[3]
			h.label(h.named(name), roster.Find(h.Servers, name).Roles)
		case strings.HasSuffix(refusal.Remedy, "promote NODE"):
			m.Remove = false
			h.label(m, s.Roles)
		case strings.HasSuffix(refusal.Remedy, "--role etcd"):
			m.Remove = false
			h.label(m, append(slices.DeleteFunc(slices.Clone(s.Roles), func(r roster.Role) bool { return r == roster.Etcd }), roster.Etcd))
		}
	}
	for _, m := range h.machines {
		if !h.hasController() && m.runsAPI() && m.state.Runs(component.Scheduler) {
			h.label(m, master)
		}
	}
}

// tick gives each machine and the controller one step. With faults, some steps are lost and some come late.
func (h *history) tick(faults bool) {
	h.now += time.Second
	for _, m := range h.machines {
		if !faults || h.random.IntN(4) > 0 {
			h.follow(m)
		}
	}
	h.elect()
	if !h.hasController() {
		h.since = nil
		return
	}
	if late := h.late; late.Action != Wait && h.random.IntN(4) == 0 {
		h.late = Step{}
		if late.Action != WriteRoster || h.lateVersion == h.version {
			h.note("late: %s", late.Why)
			h.apply(late)
		}
	}
	step, _ := Next(h.observe())
	switch {
	case step.Action == Wait:
	case faults && h.random.IntN(8) == 0:
		// The controller is replaced. A removal would be stopped by its recheck and its deadline.
		if h.since = nil; step.Action == AddLearner || step.Action == Promote || step.Action == WriteRoster {
			h.late, h.lateVersion = step, h.version
		}
	default:
		h.take(step)
	}
}

func (h *history) take(step Step) {
	h.note("%s", step.Why)
	h.taken[step.Action]++
	i := slices.IndexFunc(h.Members, func(m Member) bool { return m.ID == step.Member })
	switch {
	case step.Events:
	case step.Action == RemoveMember && !h.Members[i].Learner:
		m := h.named(step.Node)
		s := roster.Find(h.Servers, m.Name)
		asked := !h.Runs(m.Roles, component.Etcd) && (s.Shedding || !m.innocent && h.now-m.relabelled >= SettleTime)
		h.require(m.Remove || asked, "a voter is removed only when that was asked")
		h.require(!h.Members[i].Leader, "the leader is not removed")
		h.require(s.Phase == roster.Leaving || s.Shedding, "a voter leaves the proxies' lists first")
	case step.Action == Promote:
		h.require(h.host(h.Members[i]).state.Etcd.HasRun, "only a learner that would survive a power cut gets a vote")
	case step.Action == AddLearner:
		h.require(!slices.ContainsFunc(h.Members, func(m Member) bool { return m.Learner }), "there is one learner at a time")
	case step.Action == DeleteRecord || step.Action == DeleteNode:
		m := h.named(step.Node)
		h.require(m.Remove && roster.Find(h.Servers, m.Name) == nil, "only a released machine is deleted")
	}
	served := h.serves()
	h.apply(step)
	h.require(h.quorate(), "the healthy voters are a quorum")
	h.require(h.serves() || !served, "an API server serves")
}

// settle requires that the cluster becomes what its labels ask, once nothing fails and the remedies are followed.
func (h *history) settle() {
	h.note("all is well from here")
	h.late = Step{}
	for quiet, ticks := 0, 0; quiet < 8; ticks++ {
		if ticks%10 == 0 {
			h.mend()
		}
		h.require(ticks < 600, "the cluster settles")
		h.tick(false)
		if quiet++; len(Pending(h.observe())) > 0 || !h.hasController() {
			quiet = 0
		}
	}
	voters := 0
	for _, m := range h.machines {
		hasMember := h.Runs(m.Roles, component.Etcd)
		h.require((m.eventsData != "") == h.Runs(m.Roles, component.Events), m.Name+" has a log of Events exactly if it should")
		h.require(m.keys == (len(m.Roles) > 0), m.Name+" has the keys exactly if it has a role")
		h.require(m.runsAPI() == roster.Runs(m.Roles, component.APIServer), m.Name+" serves the API exactly if it should")
		h.require(m.data == hasMember, m.Name+" has etcd's data exactly if it should")
		h.require(!m.Remove && m.Pending == "", m.Name+" has nothing left on its record")
		if hasMember {
			voters++
			h.require(slices.ContainsFunc(h.Members, func(member Member) bool {
				return h.host(member) == m && !member.Learner && member.Address == m.Address
			}), m.Name+" votes at its address")
		}
	}
	h.require(voters == len(h.Members), "etcd has no other member")
	if events := h.observe().EventsMembers; h.Events {
		h.require(len(events) == voters && len(roster.EventsEndpoints(h.Servers)) == voters, "each voter has a member for Events")
		h.require(!slices.ContainsFunc(events, func(m Member) bool { return m.Learner || !m.Healthy }), "the members for Events are healthy voters")
	}
}
