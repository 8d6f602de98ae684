package role

import (
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
)

// Endpoints returns the lists that the node's proxy should have. A list that a node needs never becomes empty.
func Endpoints(node nodestate.Node, servers []roster.Server, current nodestate.Endpoints) nodestate.Endpoints {
	if len(servers) == 0 {
		return current
	}
	servers = slices.Clone(servers)
	own := roster.Find(servers, node.Name)
	if own != nil {
		// The node knows its own address, and its founding member, before the controller does.
		own.Address = node.Address
		if own.Member == nil && own.Phase == roster.Serving && node.Runs(component.Etcd) && !roster.HaveMembers(servers) {
			own.Member = &roster.Member{Voter: true}
		}
	}
	var next nodestate.Endpoints
	next.API, next.Etcd = roster.Endpoints(servers)
	if len(next.API) == 0 {
		next.API = current.API
	}
	switch {
	case own == nil && !node.IsServer():
		next.Etcd = nil
	case len(next.Etcd) == 0:
		next.Etcd = current.Etcd
	}
	if own != nil || node.IsServer() {
		// With no voter here, Events go to the main etcd.
		next.Events = roster.EventsEndpoints(servers)
	}
	// A master never depends on a load balancer.
	if own != nil && slices.Equal(own.Roles, []roster.Role{roster.APIServer}) && len(next.Etcd) > 0 {
		next.EtcdEndpoint = node.EtcdEndpoint
	}
	for _, s := range servers {
		if s.Zone != "" && s.Zone == node.Zone && s.Name != node.Name {
			next.Near = append(next.Near, s.Address)
		}
	}
	return next
}
