package reset

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
)

const askLimit = 2 * time.Second

// Warnings says what the rest of the cluster loses if this machine is reset now.
func Warnings(ctx context.Context) []string {
	return warnings("", func(endpoints []string) ([]etcd.Member, error) {
		trust, err := probe.Etcd("", component.Checkpointer).Config()
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, askLimit)
		defer cancel()
		return etcd.Listed(ctx, endpoints, trust)
	})
}

// warnings asks etcd, because a machine that was off while it was removed does not know. Without an answer it warns.
func warnings(root layout.Root, list func(endpoints []string) ([]etcd.Member, error)) []string {
	node, err := nodestate.NodeFile(root).Read()
	if err != nil {
		return nil
	}
	endpoints, _ := nodestate.EndpointsFile(root).Read() // a lost list names no other server
	if len(endpoints.Others(node)) == 0 {
		return nil
	}
	remove := fmt.Sprintf("on another master, run: bootstrap node remove %s", node.Name)
	if node.Runs(component.Etcd) && node.Etcd.HasRun {
		members, err := list(endpoints.Etcd)
		switch {
		case err != nil:
			return []string{fmt.Sprintf("%s may still be a voter of etcd, which did not answer; without it, the others may have no quorum\n  first, %s", node.Name, remove)}
		case isVoter(members, node.Etcd.ID, node.Address):
			voters := len(slices.DeleteFunc(members, func(m etcd.Member) bool { return m.Learner }))
			cost := "the others will count it as failed"
			if voters <= 2 {
				cost = "the cluster will lose its quorum, and stop"
			}
			return []string{fmt.Sprintf("%s is still a voter of etcd, one of %d: %s\n  first, %s", node.Name, voters, cost, remove)}
		}
	}
	return []string{fmt.Sprintf("the name %s cannot join again until it has been removed; if it has not, %s", node.Name, remove)}
}

// isVoter goes by the address while the founding member does not know its ID.
func isVoter(members []etcd.Member, id uint64, address netip.Addr) bool {
	return slices.ContainsFunc(members, func(m etcd.Member) bool { return !m.Learner && (m.ID == id || id == 0 && m.Address == address) })
}
