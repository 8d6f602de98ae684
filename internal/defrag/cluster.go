package defrag

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/lull"
	"keelson.dev/keelson/internal/probe"
)

const askTimeout = 5 * time.Second

// ErrSnapshot means that a member is sending a snapshot. A defragmentation would keep it silent until the snapshot's end.
var ErrSnapshot = errors.New("it is sending a snapshot")

// Cluster is one etcd, as a server reaches it.
type Cluster struct {
	*etcd.Admin
	Name    component.Name
	gateway probe.Client
	scheme  string
}

// Open returns the etcd that a component runs, with the credentials of the node's component as. It makes no request.
func Open(root layout.Root, as, name component.Name) *Cluster {
	trust := probe.Etcd(root, as)
	return &Cluster{Admin: etcd.NewAdmin(trust.Config), Name: name, gateway: probe.NewClient(trust), scheme: "https://"}
}

// Close ends every connection.
func (c *Cluster) Close() {
	c.Admin.Close()
	c.gateway.CloseIdleConnections()
}

// Shrink defragments one of the members that the last Survey found. A leader first passes the leadership on.
func (c *Cluster) Shrink(ctx context.Context, members []etcd.Member, m etcd.Member) error {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := c.checkSnapshots(asking, m); err != nil {
		return err
	}
	if heir, moves := Heir(members, m); moves {
		if err := c.moveLeader(asking, heir.ID); err != nil {
			return fmt.Errorf("cannot move the leadership to %s: %w", heir.Name, err)
		}
	}
	return c.Defragment(ctx, m)
}

func (c *Cluster) moveLeader(ctx context.Context, to uint64) error {
	if c.Name == component.Events {
		return c.MoveLeader(ctx, to)
	}
	return lull.Around(ctx, c.gateway, c.scheme+c.Leader(), func() error { return c.MoveLeader(ctx, to) })
}

func (c *Cluster) checkSnapshots(ctx context.Context, m etcd.Member) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.scheme+m.Endpoint()+"/metrics", nil)
	if err != nil {
		return err
	}
	response, err := c.gateway.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return &probe.StatusError{URL: request.URL.String(), Code: response.StatusCode}
	}
	sending, err := snapshotsIn(response.Body)
	if err == nil && sending > 0 {
		return ErrSnapshot
	}
	return err
}

// snapshotsIn counts, in a page of metrics, the snapshots that have begun and not ended.
func snapshotsIn(metrics io.Reader) (open float64, _ error) {
	signs := map[string]float64{"grpc_server_started_total": 1, "grpc_server_handled_total": -1}
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		name, rest, _ := strings.Cut(lines.Text(), "{")
		if labels, value, _ := strings.Cut(rest, "} "); strings.Contains(labels, `grpc_method="Snapshot"`) {
			count, _ := strconv.ParseFloat(value, 64)
			open += signs[name] * count
		}
	}
	return open, lines.Err()
}
