package config

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/zones"
)

var roles = []Role{RoleControlPlane, RoleAPI, RoleEtcd, RoleWorker}

func (p *parser) checkNodes() {
	names, addresses := map[string]int{}, map[netip.Addr]string{}
	for i := range p.Nodes {
		node, field := &p.Nodes[i], item("nodes", i)
		p.require(field+".name", &node.Name, NodeName)
		p.clean(field+".role", (*string)(&node.Role), oneOf(roles...))
		p.clean(field+".interface", &node.Interface, interfaceName)
		p.clean(field+".zone", &node.Zone, labelValue)
		p.checkAltNames(field+".altNames", node.AltNames)
		p.checkSSH(field+".ssh", node.SSH)
		if first, taken := names[node.Name]; taken && node.Name != "" {
			p.fail(field+".name", node.Name, "is also the name of the node on line %d", first)
		} else {
			names[node.Name] = p.origin.lines[field]
		}
		if !node.Address.IsValid() {
			continue
		}
		if other, taken := addresses[node.Address]; taken {
			p.fail(field+".address", node.Address.String(), "is the address of both %s and %s", other, node.Name)
		}
		addresses[node.Address] = node.Name
		if !node.Address.IsGlobalUnicast() {
			p.fail(field+".address", node.Address.String(), "is not an address at which other machines can reach node %s", node.Name)
		}
	}
}

var sshWord = matching(`^[\w:\[][\w.:@$\\\[\]-]*$`, "must be one word that does not begin with '-'")

func (p *parser) checkSSH(field string, ssh *SSH) {
	if ssh == nil {
		return
	}
	// The host may be an alias from the SSH client's configuration, so it need not be a DNS name.
	p.clean(field+".host", &ssh.Host, sshWord)
	p.clean(field+".user", &ssh.User, sshWord)
	if p.given(field+".port") && (ssh.Port < 1 || ssh.Port > 65535) {
		p.fail(field+".port", strconv.Itoa(ssh.Port), "must be between 1 and 65535")
	}
}

// checkTopology judges the declared nodes as the whole cluster.
func (p *parser) checkTopology() {
	byRole := map[Role][]Node{}
	for i, node := range p.Nodes {
		// With one role in doubt, every conclusion would be too.
		if p.unreadable[item("nodes", i)] || !slices.Contains(roles, node.Role) {
			return
		}
		byRole[node.Role] = append(byRole[node.Role], node)
	}
	if len(p.Nodes) == 0 {
		return
	}
	if len(byRole[RoleControlPlane]) == 0 {
		p.fail("nodes", "", "none of %s has the role control-plane, so nothing would run the controllers and the scheduler", nodeNames(p.Nodes))
	}
	members := byRole[RoleEtcd]
	switch p.Etcd.Placement {
	case Stacked:
		members = slices.Concat(byRole[RoleControlPlane], members)
	case Dedicated:
		if len(members) == 0 {
			p.fail("etcd.placement", string(Dedicated), "no node has the etcd role, so the API servers on %s would have no etcd; add a node with role etcd, or use stacked",
				nodeNames(slices.Concat(byRole[RoleControlPlane], byRole[RoleAPI])))
		}
	case External:
		if len(members) > 0 {
			p.fail("etcd.placement", string(External), "means that no node runs etcd, but the etcd role is given to %s; make them workers, or use dedicated", nodeNames(members))
		}
	}
	p.warnOfQuorum(members)
	if p.Etcd.Endpoint != "" && len(byRole[RoleAPI]) == 0 {
		p.warn("etcd.endpoint", p.Etcd.Endpoint, "is used only by nodes with the role api, and none is declared")
	}
	if !p.ControlPlane.Schedulable && len(byRole[RoleWorker]) == 0 {
		p.warn("controlPlane.schedulable", "false", "no worker is declared, so ordinary pods will wait until one joins")
	}
}

func (p *parser) warnOfQuorum(members []Node) {
	n := len(members)
	if n == 2 {
		p.warn("nodes", "", "two etcd members (%s) tolerate no failure: losing either stops the cluster; use one or three", nodeNames(members))
	} else if n > 0 && n%2 == 0 {
		p.warn("nodes", "", "%d etcd members tolerate no more failures than %d do; use an odd number", n, n-1)
	}
	for _, zone := range zones.Fatal(zonesOf(members), zonesOf(p.Nodes)) {
		there := slices.DeleteFunc(slices.Clone(members), func(member Node) bool { return member.Zone != zone })
		p.warn("nodes", "", "losing zone %s (%s) would cost etcd its quorum; spread its members over three zones", zone, nodeNames(there))
	}
}

func zonesOf(nodes []Node) (all []string) {
	for _, node := range nodes {
		all = append(all, node.Zone)
	}
	return all
}

func nodeNames(nodes []Node) string {
	const most = 10
	var names []string
	for _, node := range nodes[:min(len(nodes), most)] {
		names = append(names, shorten(node.Name))
	}
	if len(nodes) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}
