package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Admin watches and changes the members. Each request goes to one chosen member, so a silent one delays no change.
// It serves one caller at a time, and a change goes by what the last Survey found.
type Admin struct {
	trust func() (*tls.Config, error)
	// leader is the endpoint of the leader, or of another voter if the leader did not answer.
	leader string

	mutex   sync.Mutex
	clients map[string]*clientv3.Client
}

// NewAdmin returns an Admin that calls trust for each new connection, so a renewed certificate needs no restart.
func NewAdmin(trust func() (*tls.Config, error)) *Admin {
	return &Admin{trust: trust, clients: map[string]*clientv3.Client{}}
}

// briefAdmin is for one question, and so need not follow a renewal.
func briefAdmin(trust *tls.Config) *Admin {
	return NewAdmin(func() (*tls.Config, error) { return trust, nil })
}

// Close ends every connection.
func (a *Admin) Close() {
	for endpoint := range a.clients {
		a.hangUp(endpoint)
	}
}

// Leader returns the endpoint that changes go to, as host:port.
func (a *Admin) Leader() string { return a.leader }

// compactionKey is where API servers agree on who compacts next.
const compactionKey = "compact_rev_key"

// Prime creates the API servers' compaction key if it is missing. An API server that has seen that key
// and is then given an etcd without it crashes at its next compaction.
func (a *Admin) Prime(ctx context.Context) error {
	key := []byte(compactionKey)
	return a.change(func(conn *grpc.ClientConn) error {
		_, err := pb.NewKVClient(conn).Txn(ctx, &pb.TxnRequest{
			Compare: []*pb.Compare{{Key: key, Target: pb.Compare_VERSION, Result: pb.Compare_EQUAL, TargetUnion: &pb.Compare_Version{}}},
			Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: []byte("0")}}}},
		})
		return err
	})
}

// AddLearner adds a member that has no vote.
func (a *Admin) AddLearner(ctx context.Context, peer netip.AddrPort) error {
	return a.change(func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: peerURLs(peer), IsLearner: true})
		return err
	})
}

// Promote gives a learner its vote. etcd refuses until the learner has caught up.
func (a *Admin) Promote(ctx context.Context, id uint64) error {
	return a.change(func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: id})
		return err
	})
}

// Remove takes a member out for good.
func (a *Admin) Remove(ctx context.Context, id uint64) error {
	return a.change(func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: id})
		return err
	})
}

// Readdress changes where the other members look for this one.
func (a *Admin) Readdress(ctx context.Context, id uint64, peer netip.AddrPort) error {
	return a.change(func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberUpdate(ctx, &pb.MemberUpdateRequest{ID: id, PeerURLs: peerURLs(peer)})
		return err
	})
}

// MoveLeader makes another voter the leader, with no election timeout.
func (a *Admin) MoveLeader(ctx context.Context, to uint64) error {
	return a.change(func(conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: to})
		return err
	})
}

func peerURLs(peer netip.AddrPort) []string { return []string{"https://" + peer.String()} }

// change tries once: after a failure nobody knows whether it was made, so the caller must look again.
func (a *Admin) change(request func(*grpc.ClientConn) error) error {
	if a.leader == "" {
		return errors.New("no member of etcd has answered")
	}
	if err := a.call(a.leader, request); err != nil {
		return fmt.Errorf("etcd at %s: %w", a.leader, err)
	}
	return nil
}

// call uses the bare connection, on which a refused dial fails at once. etcd's own client would wait out the deadline.
func (a *Admin) call(endpoint string, request func(*grpc.ClientConn) error) error {
	client, err := a.client(endpoint)
	if err != nil {
		return err
	}
	err = request(client.ActiveConnection())
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		// gRPC would back off for minutes, or go on using a connection whose packets are dropped.
		a.hangUp(endpoint)
	}
	return rpctypes.Error(err)
}

func (a *Admin) client(endpoint string) (*clientv3.Client, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if client := a.clients[endpoint]; client != nil {
		return client, nil
	}
	trust, err := a.trust()
	if err != nil {
		return nil, err
	}
	client, err := dial(context.Background(), []string{endpoint}, trust)
	if err == nil {
		a.clients[endpoint] = client
	}
	return client, err
}

func (a *Admin) hangUp(endpoint string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if client := a.clients[endpoint]; client != nil {
		_ = client.Close()
		delete(a.clients, endpoint)
	}
}

func dial(ctx context.Context, endpoints []string, trust *tls.Config) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: endpoints, TLS: trust, Context: ctx, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
}
