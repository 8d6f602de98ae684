package status

import (
	"cmp"
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/roster"
)

// Members returns etcd's members, or none if no node could list them.
func (c Cluster) Members() []etcd.Member { return c.membersOf(component.Etcd) }

// membersOf takes the list of the member that is best off, since one that is cut off has an old list and sees nobody.
func (c Cluster) membersOf(of component.Name) []etcd.Member {
	var best []etcd.Member
	bestScore := -1
	for _, name := range c.Names() {
		answer, score := c.Answers[name], 0
		listed := answer.Report.Members
		if of == component.Events {
			listed = answer.Report.EventsMembers
		}
		for _, member := range listed {
			if member.Healthy && member.Name == name {
				score += 100
			} else if member.Healthy {
				score++
			}
		}
		if answer.Err == nil && len(listed) > 0 && score > bestScore {
			best, bestScore = slices.Clone(listed), score
		}
	}
	// etcd knows no name for a member that has yet to start.
	for i, member := range best {
		for _, server := range c.Servers {
			if server.Member != nil && server.Member.ID == member.ID || server.Events != nil && server.Events.ID == member.ID {
				best[i].Name = cmp.Or(member.Name, server.Name)
			}
		}
	}
	slices.SortFunc(best, func(a, b etcd.Member) int { return cmp.Compare(a.Name, b.Name) })
	return best
}

// Voters returns those of the Members that are no learners.
func (c Cluster) Voters() []etcd.Member { return votersAmong(c.Members()) }

// MemberIsSilent reports whether etcd lists a member of the node that is not healthy.
func (c Cluster) MemberIsSilent(node string) bool {
	return slices.ContainsFunc(c.Members(), func(m etcd.Member) bool { return m.Name == node && !m.Healthy })
}

func (c Cluster) isLearner(node string) bool {
	server := roster.Find(c.Servers, node)
	return server != nil && server.Member != nil && !server.Member.Voter
}

func (s *Status) judgeMembers(name component.Name, members []etcd.Member) Etcd {
	for _, member := range members {
		if !member.Healthy && !member.Full() {
			s.addEffect(Problem{Node: member.Name, Component: string(name), Message: "the member is not healthy: " + member.Problem})
		}
	}
	return Etcd{Members: members, Tolerates: etcd.Tolerates(members)}
}

func votersAmong(members []etcd.Member) []etcd.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m etcd.Member) bool { return m.Learner })
}

func (s *Status) addMembers(members, events []etcd.Member) {
	if len(members) > 0 {
		s.Etcd = s.judgeMembers(component.Etcd, members)
	}
	if len(events) > 0 {
		s.EventsEtcd = new(s.judgeMembers(component.Events, events))
	}
	if voters := len(votersAmong(members)); voters > 0 && voters%2 == 0 {
		s.Warnings = append(s.Warnings, Problem{
			Component: string(component.Etcd),
			Message:   fmt.Sprintf("an even number of voters: %d tolerate no more failures than %d would; promote or demote a node", voters, voters-1),
		})
	}
}
