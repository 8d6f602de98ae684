package change

import (
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

// move is the part of a plan that changes etcd's shape. The controller moves the members, and this says when.
type move struct {
	// needed is false if the cluster has the shape already.
	needed bool
	// unfinished says that an earlier apply stored its configuration, and left its request to the controller in place.
	unfinished bool
	to         roster.Shape
	// promote holds the nodes that get the etcd role first, and demote those that lose it last.
	promote, demote []string
	// writes come after the members have moved, and drop names the DaemonSets that are then deleted.
	writes []write
	drop   []string
}

func (m move) work() int {
	if m.needed || m.unfinished {
		return 1
	}
	return 0
}

// postpones reports whether the object would take the masters' etcd pods away, all at once, while they still have members.
func (m move) postpones(o object) bool {
	return m.needed && m.to.DedicatedEtcd && o.isWorkload() && component.Name(o.component()).IsEtcd()
}

// excuses reports whether a refusal is of the API server's new way to etcd, which planMove has judged and each node will.
func (m move) excuses(refusal error) bool {
	_, moves := errors.AsType[*checkpoint.EtcdMove](refusal)
	return moves && m.needed
}

func sameShape(a, b roster.Shape) bool {
	return a.DedicatedEtcd == b.DedicatedEtcd && a.ExternalEtcd == b.ExternalEtcd && a.Events == b.Events
}

// planMove goes by the stored shape and by the one that is under way, so that a move can be finished, or taken back.
func (p *Plan) planMove(cluster status.Cluster, running *config.Cluster) {
	stored, to := placement.Of(running), placement.Of(p.config)
	p.move = move{needed: !sameShape(stored, to) || !sameShape(cluster.Shape, to), to: to}
	for _, name := range []string{config.ComponentEventsEtcd, config.ComponentEtcd} {
		if p.move.needed && !p.config.Runs(name) && slices.ContainsFunc(cluster.DaemonSets, func(set appsv1.DaemonSet) bool { return set.Name == name }) {
			p.move.drop = append(p.move.drop, name)
		}
	}
	if !p.move.needed {
		if p.move.unfinished = cluster.ShapeRequested; p.move.unfinished {
			p.Changes = append(p.Changes, Change{Action: "finish", Object: "etcd's move"})
		}
		return
	}
	for _, server := range cluster.Servers {
		if isDown(cluster, server.Name) {
			p.refuse("etcd's shape cannot change while %[1]s is down; bring it back, or run: bootstrap node remove %[1]s", server.Name)
		}
	}
	switch {
	case to.ExternalEtcd:
		p.checkExternal(cluster)
	case cluster.ExternalEtcd && !roster.HaveMembers(cluster.Servers):
		p.refuse("etcd's move to the external members is past its last step; apply that configuration again to finish it")
	case to.DedicatedEtcd:
		p.planEtcdNodes(cluster)
	}
	for _, node := range cluster.Nodes {
		declared, _ := p.config.Node(node.Name)
		leavesDedicated := (stored.DedicatedEtcd || cluster.DedicatedEtcd) && !to.DedicatedEtcd && declared.Role != config.RoleEtcd
		if slices.Contains(roster.RolesOf(&node), roster.Etcd) && (leavesDedicated || to.ExternalEtcd) {
			p.move.demote = append(p.move.demote, node.Name)
		}
	}
	p.describeMove(cluster)
}

// isDown does not go by one slow answer alone. The controller judges each step again before it takes it.
func isDown(cluster status.Cluster, name string) bool {
	return cluster.Answers[name].Err != nil && (!kube.IsReady(cluster.Node(name)) || cluster.MemberIsSilent(name))
}

// planEtcdNodes finds the nodes that are to hold a dedicated etcd.
func (p *Plan) planEtcdNodes(cluster status.Cluster) {
	labelled := 0
	for _, node := range cluster.Nodes {
		if slices.Contains(roster.RolesOf(&node), roster.Etcd) {
			labelled++
		}
	}
	for _, declared := range p.config.Nodes {
		switch node := cluster.Node(declared.Name); {
		case declared.Role != config.RoleEtcd:
		case node == nil:
			p.refuse("node %[1]s is to hold etcd, and has not joined; run on it what this prints: bootstrap token create --role etcd --node %[1]s", declared.Name)
		case isDown(cluster, node.Name):
			p.refuse("node %s is to hold etcd, and is down; bring it back, or declare another with role etcd", node.Name)
		case !slices.Contains(roster.RolesOf(node), roster.Etcd):
			p.move.promote = append(p.move.promote, node.Name)
		}
	}
	switch after, now := labelled+len(p.move.promote), len(cluster.Members()); {
	case after == 0 && len(p.Refusals) == 0:
		p.refuse("etcd.placement is dedicated, and no node has the etcd role, so the masters' API servers would have no etcd; " +
			"declare joined nodes with role etcd, or run: bootstrap node promote NODE --role etcd")
	case !cluster.DedicatedEtcd && (after-1)/2 < (now-labelled-1)/2:
		p.note("etcd will have %d members, which tolerate fewer failures than the masters' %d", after, now-labelled)
	}
}

// checkExternal allows only endpoints that have the cluster's data, because they are members of its etcd.
func (p *Plan) checkExternal(cluster status.Cluster) {
	if !roster.HaveMembers(cluster.Servers) {
		return // an earlier apply has moved them all
	}
	members := cluster.Members()
	for _, url := range p.config.Etcd.External.Endpoints {
		switch i := slices.IndexFunc(members, func(m etcd.Member) bool { return slices.Contains(m.ClientURLs, url) }); {
		case i < 0:
			p.refuse("etcd.placement cannot become external: no member of the cluster's etcd advertises %s, so the data is not there; "+
				"first add the external members to this etcd with etcdctl member add", url)
		case roster.Find(cluster.Servers, members[i].Name) != nil:
			p.refuse("%s is the member of node %s, which would be removed; list only members that you run", url, members[i].Name)
		case members[i].Learner:
			p.refuse("%s is a learner; give it its vote: etcdctl member promote %x", url, members[i].ID)
		case !members[i].Healthy:
			p.refuse("the external member %s is not healthy: %s", url, members[i].Problem)
		}
	}
}

func (p *Plan) describeMove(cluster status.Cluster) {
	add := func(action, what string, names []string) {
		if len(names) > 0 {
			p.Changes = append(p.Changes, Change{Action: action, Object: what + " " + strings.Join(names, ", ")})
		}
	}
	add("give", "the etcd role to", p.move.promote)
	for _, name := range []component.Name{component.Etcd, component.Events} {
		var gain, lose []string
		for _, server := range cluster.Servers {
			has := name == component.Etcd && server.Member != nil || name == component.Events && server.Events != nil
			if wanted := p.move.to.Runs(server.Roles, name); wanted && !has {
				gain = append(gain, server.Name)
			} else if has && !wanted {
				lose = append(lose, server.Name)
			}
		}
		add("add", "a member of "+string(name)+" on", gain)
		add("remove", "the member of "+string(name)+" from", lose)
	}
	add("take", "the etcd role from", p.move.demote)
	add("delete", "the DaemonSet", p.move.drop)
}
