package membership

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
)

func (c Cluster) knowsMembers() bool {
	return len(c.Members) > 0 || c.ExternalEtcd && !roster.HaveMembers(c.Servers)
}

// node returns the machine of that name, of which nothing may be known.
func (c Cluster) node(name string) Node {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return Node{Name: name}
}

func (c Cluster) member(matches func(Member) bool) *Member {
	if i := slices.IndexFunc(c.Members, matches); i >= 0 {
		return &c.Members[i]
	}
	return nil
}

// memberOf returns the member that the entry names, or else one at the server's address or of its name that no entry names.
func (c Cluster) memberOf(s roster.Server) *Member {
	if m := c.member(func(m Member) bool { return names(s, m) }); m != nil {
		return m
	}
	return c.member(func(m Member) bool {
		taken := slices.ContainsFunc(c.Servers, func(other roster.Server) bool { return names(other, m) })
		// A learner that the server has no use for was added by a leader that had been replaced.
		unwanted := m.Learner && !c.needsMember(s.Roles)
		return !taken && !unwanted && (m.Name == s.Name || m.Address.IsValid() && m.Address == s.Address)
	})
}

func names(s roster.Server, m Member) bool { return s.Member != nil && s.Member.ID == m.ID }

func (c Cluster) serverOf(m Member) *roster.Server {
	for i, s := range c.Servers {
		if own := c.memberOf(s); own != nil && own.ID == m.ID {
			return &c.Servers[i]
		}
	}
	return nil
}

// machineOf returns the node that a member belongs to, without the roster's help.
func (c Cluster) machineOf(m Member) (Node, bool) {
	i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == m.Name })
	if i < 0 {
		i = slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Address.IsValid() && n.Address == m.Address })
	}
	if i < 0 {
		return Node{}, false
	}
	return c.Nodes[i], true
}

func (c Cluster) nameOf(m Member) string {
	if s := c.serverOf(m); s != nil {
		return s.Name
	}
	if m.Name != "" {
		return m.Name
	}
	return fmt.Sprintf("%x", m.ID)
}

// wanted returns the roles that are asked of a node.
func (c Cluster) wanted(n Node) []roster.Role {
	if n.Remove {
		return nil
	}
	// On the way to an external etcd, the role lasts until the member has been shed.
	s := roster.Find(c.Servers, n.Name)
	idle := c.ExternalEtcd && (s == nil || s.Member == nil)
	return slices.DeleteFunc(slices.Clone(n.Roles), func(role roster.Role) bool { return idle && role == roster.Etcd })
}

func (c Cluster) needsMember(roles []roster.Role) bool {
	return c.Runs(roles, component.Etcd)
}

func isMaster(roles []roster.Role) bool { return slices.Contains(roles, roster.ControlPlane) }

func runsAPI(roles []roster.Role) bool { return roster.Runs(roles, component.APIServer) }

// covers reports whether a node with these roles runs all that one with the others does.
func covers(roles, others []roster.Role) bool {
	return !slices.ContainsFunc(component.ControlPlane(), func(name component.Name) bool {
		return roster.Runs(others, name) && !roster.Runs(roles, name)
	})
}

// loses reports whether the server runs something that its labels no longer ask for.
func (c Cluster) loses(s roster.Server, n Node) bool {
	return len(c.wanted(n)) == 0 || !covers(c.wanted(n), s.Roles) || c.needsMember(s.Roles) && !c.needsMember(c.wanted(n))
}

func union(roles, others []roster.Role) []roster.Role {
	return slices.DeleteFunc(roster.Roles(), func(role roster.Role) bool {
		return !slices.Contains(roles, role) && !slices.Contains(others, role)
	})
}

// labelCommand gives a server its labels back.
func labelCommand(s roster.Server) string {
	var labels []string
	for _, role := range s.Roles {
		labels = append(labels, role.Label()+"=")
	}
	return fmt.Sprintf("kubectl label node %s %s", s.Name, strings.Join(labels, " "))
}

func removeCommand(name string) string { return "bootstrap node remove " + name }
