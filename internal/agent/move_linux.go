package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/roster"
)

// errMoveUnchecked is an obstacle that may pass with no news from the API.
var errMoveUnchecked = errors.New("nothing shows that it is the same etcd")

// checkMove lets an API server take another way to the same data: the proxy, or members that are no node's and so never leave unasked.
func (k *keeper) checkMove(ctx context.Context, move *checkpoint.EtcdMove) error {
	var members []uint64
	servers := k.listedServers()
	trust, err := k.etcdTrust()
	if err != nil {
		return fmt.Errorf("%w; %w: %w", move, errMoveUnchecked, err)
	}
	// One of the old endpoints is enough, since a dead one may be the reason for the move.
	for _, from := range move.From {
		if members, err = etcd.SameCluster(ctx, slices.Concat(move.To, []string{from}), trust); err == nil {
			break
		}
	}
	switch {
	case errors.Is(err, etcd.ErrOtherCluster):
		return fmt.Errorf("%w: %w", move, err)
	case err != nil:
		return fmt.Errorf("%w; %w: %w", move, errMoveUnchecked, err)
	case len(servers) == 0 || len(members) == 0:
		return fmt.Errorf("%w; %w", move, errMoveUnchecked)
	}
	for i, url := range move.To {
		if move.Leaves && slices.ContainsFunc(servers, func(s roster.Server) bool { return s.Member != nil && s.Member.ID == members[i] }) {
			return fmt.Errorf("%w: %s is the member of a node, which may leave", move, url)
		}
	}
	return nil
}
