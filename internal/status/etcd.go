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
// A member that is cut off has an old list and sees nobody, so this takes the list of the one that is best off.
func (c Cluster) Members() []etcd.Member {
	var best []etcd.Member
	bestScore := -1
	for _, name := range c.Names() {
		answer, score := c.Answers[name], 0
		for _, member := range answer.Report.Members {
			if member.Healthy && member.Name == name {
				score += 100
			} else if member.Healthy {
				score++
			}
		}
		if answer.Err == nil && len(answer.Report.Members) > 0 && score > bestScore {
			best, bestScore = slices.Clone(answer.Report.Members), score
		}
	}
	// etcd knows no name for a member that has yet to start.
	for i, member := range best {
		for _, server := range c.Servers {
			if server.Member != nil && server.Member.ID == member.ID {
				best[i].Name = cmp.Or(member.Name, server.Name)
			}
		}
	}
	slices.SortFunc(best, func(a, b etcd.Member) int { return cmp.Compare(a.Name, b.Name) })
	return best
}

func (c Cluster) isLearner(node string) bool {
	server := roster.Find(c.Servers, node)
	return server != nil && server.Member != nil && !server.Member.Voter
}

func (s *Status) addMembers(members []etcd.Member) {
	if len(members) == 0 {
		return
	}
	s.Etcd = Etcd{Members: members, Tolerates: etcd.Tolerates(members)}
	voters := 0
	for _, member := range members {
		if !member.Learner {
			voters++
		}
		if !member.Healthy {
			s.addEffect(Problem{Node: member.Name, Component: string(component.Etcd), Message: "the member is not healthy: " + member.Problem})
		}
	}
	if voters%2 == 0 {
		s.Warnings = append(s.Warnings, Problem{
			Component: string(component.Etcd),
			Message:   fmt.Sprintf("an even number of voters: %d tolerate no more failures than %d would; promote or demote a node", voters, voters-1),
		})
	}
}
