package membership_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	. "keelson.dev/keelson/internal/membership"
)

// eventsHost returns the machine on which a member of one cluster for Events runs.
func (w *world) eventsHost(token string, member Member) *machine {
	for _, m := range w.machines {
		if mine := m.state.Events; !m.off && m.eventsData == token && m.state.Runs(component.Events) && (mine.ID == member.ID || mine.ID == 0) {
			return m
		}
	}
	return nil
}

// answeringEvents returns the token of a cluster that has a quorum, and a voter where the controller asks.
func (w *world) answeringEvents(c Cluster) string {
	for _, token := range slices.Sorted(maps.Keys(w.events)) {
		margin, asked := 0, false
		for _, member := range w.events[token] {
			switch host := w.eventsHost(token, member); {
			case member.Learner:
			case host != nil:
				margin++
				asked = asked || slices.Contains(c.EventsAddresses(), host.state.Address)
			default:
				margin--
			}
		}
		if margin > 0 && asked {
			return token
		}
	}
	return ""
}

func (w *world) observeEvents(c *Cluster, held func(...any) time.Duration) {
	c.Fresh, w.asked = fmt.Sprint("founding-", w.version), w.answeringEvents(*c)
	c.EventsMembers = slices.Clone(w.events[w.asked])
	for i := range c.EventsMembers {
		member := &c.EventsMembers[i]
		if member.Healthy = w.eventsHost(w.asked, *member) != nil; !member.Healthy {
			member.SilentFor = held("silent", member.ID)
		}
	}
	if w.asked == "" {
		c.EventsSilentFor = held("silence of", c.Founding())
	}
}

func (w *world) applyToEvents(step Step) {
	members := w.events[w.asked]
	i := slices.IndexFunc(members, func(m Member) bool { return m.ID == step.Member })
	switch {
	case w.asked == "":
		return
	case step.Action == AddLearner && !slices.ContainsFunc(members, func(m Member) bool { return m.Learner || m.Address == step.Address }):
		members = append(members, Member{ID: uint64(w.next()), Address: step.Address, Learner: true})
	case i < 0:
	case step.Action == Promote:
		members[i].Learner = members[i].Learner && w.eventsHost(w.asked, members[i]) == nil
	case step.Action == Readdress:
		members[i].Address = step.Address
	case step.Action == RemoveMember:
		members = slices.Delete(members, i, i+1)
	case step.Action == MoveLeader:
		for j := range members {
			members[j].Leader = j == i
		}
	}
	w.events[w.asked] = members
}

// startEvents does what etcd does on an empty directory: it founds a cluster, or joins one that lists exactly its peers.
func (w *world) startEvents(m *machine) {
	mine := m.state.Events
	if m.eventsData != "" || !m.state.Runs(component.Events) || mine.HasRun || !strings.Contains(mine.InitialCluster, m.Name+"=https://"+m.state.Address.String()+":2383") {
		return
	}
	if mine.Founding != "" {
		if m.eventsData = mine.Founding; w.events[mine.Founding] == nil {
			w.events[mine.Founding] = []Member{{ID: uint64(w.next()), Name: m.Name, Address: m.state.Address, Leader: true}}
		}
		return
	}
	for token, members := range w.events {
		i := slices.IndexFunc(members, func(member Member) bool { return member.ID == mine.ID })
		if i >= 0 && strings.Count(mine.InitialCluster, "=") == len(members) {
			m.eventsData, members[i].Name = token, m.Name
		}
	}
}
