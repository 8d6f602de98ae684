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
	// Unlabelled says that the Node has no role label, or does not exist.
	Unlabelled bool
	// Members is etcd's own list, read with a quorum. It is empty if etcd did not answer.
	Members []membership.Member
}

// Confirm returns why a Release must not be taken, or nil.
func Confirm(o Observed, step Step, w Witnesses) error {
	node := o.Node
	if !step.Node.IsServer() {
		if !w.Unlabelled {
			return errors.New("its Node has a role label")
		}
		if !slices.ContainsFunc(o.Servers, func(s roster.Server) bool { return roster.Runs(s.Roles, component.APIServer) }) {
			return errors.New("no other node is listed as an API server")
		}
	}
	if node.Etcd == nil {
		return nil
	}
	if len(w.Members) == 0 {
		return errors.New("etcd has not said that its member is gone")
	}
	if slices.ContainsFunc(w.Members, func(m membership.Member) bool {
		return m.ID == node.Etcd.ID || node.Etcd.ID == 0 && (m.Name == node.Name || m.Address == node.Address && !m.Learner)
	}) {
		return errors.New("etcd still has its member")
	}
	return nil
}
