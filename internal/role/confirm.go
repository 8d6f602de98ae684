package role

import (
	"errors"
	"slices"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
)

// Witnesses are what is asked afresh before a Release. The roster alone is one edit away from being wrong.
type Witnesses struct {
	// Roles come from the Node's labels. A Node that does not exist has none.
	Roles []roster.Role
	// Members is etcd's own list, read with a quorum. It is empty if etcd did not answer.
	Members []membership.Member
}

// Confirm returns why a Release must not be taken, or nil.
func Confirm(o Observed, step Step, w Witnesses) error {
	node, lost := o.Node, dropped(o.Node, step.Node)
	asked := func(name component.Name) bool { return roster.Runs(w.Roles, name) }
	standsIn := func(s roster.Server) bool { return s.Name != node.Name && roster.Runs(s.Roles, component.APIServer) }
	switch {
	case slices.ContainsFunc(lost, asked), !step.Node.IsServer() && len(w.Roles) > 0:
		return errors.New("its Node has a role label")
	case (len(lost) > 0 || !step.Node.IsServer()) && !slices.ContainsFunc(o.Servers, standsIn):
		return errors.New("no other node is listed as an API server")
	case node.Etcd == nil || !step.Node.Etcd.Removed:
		return nil
	case len(w.Members) == 0:
		return errors.New("etcd has not said that its member is gone")
	}
	if slices.ContainsFunc(w.Members, func(m membership.Member) bool {
		return m.ID == node.Etcd.ID || node.Etcd.ID == 0 && (m.Name == node.Name || m.Address == node.Address && !m.Learner)
	}) {
		return errors.New("etcd still has its member")
	}
	return nil
}
