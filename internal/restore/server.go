package restore

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// pageSize bounds how many values are in memory at once.
const pageSize = 100

// Server is the embedded etcd on a restored directory. Only this process can reach it.
type Server struct{ etcd *embed.Etcd }

// Open starts the member in a directory that Snapshot or Salvage made.
func Open(ctx context.Context, dir string) (*Server, error) {
	s, err := start(dir)
	if err != nil {
		return nil, err
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		err = s.disarm(ctx)
	case <-s.etcd.Server.StopNotify():
		err = errors.New("it stopped")
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("the embedded etcd cannot serve the restored data: %w", err)
	}
	return s, nil
}

func start(dir string) (_ *Server, err error) {
	defer catch(&err)
	peer, err := url.Parse(memberURL)
	if err != nil {
		return nil, err
	}
	config := embed.NewConfig()
	config.Name, config.Dir, config.InitialCluster = memberName, dir, initialCluster
	config.ClusterState, config.AdvertisePeerUrls = embed.ClusterStateFlagExisting, []url.URL{*peer}
	config.ListenPeerUrls, config.ListenClientUrls = nil, nil
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(quiet())
	// The quota is that of whoever runs the data later.
	config.QuotaBackendBytes = -1
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("the embedded etcd cannot open the data: %w", err)
	}
	return &Server{etcd}, nil
}

// disarm lifts the alarms of members that are gone. They are part of the database, and would refuse every write.
func (s *Server) disarm(ctx context.Context) error {
	for _, alarm := range s.etcd.Server.Alarms() {
		request := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
		if _, err := s.etcd.Server.Alarm(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

// Close stops the server. It may be called again.
func (s *Server) Close() {
	if s.etcd != nil {
		s.etcd.Close()
		s.etcd = nil
	}
}

// Move gives the member the address at which it will meet later ones. It takes its name from whoever runs it next.
func (s *Server) Move(ctx context.Context, peerURL string) error {
	member := membership.Member{ID: s.etcd.Server.MemberID(), RaftAttributes: membership.RaftAttributes{PeerURLs: []string{peerURL}}}
	_, err := s.etcd.Server.UpdateMember(ctx, member)
	return err
}

// Each visits the keys that have the prefix, which must not be empty, in order.
func (s *Server) Each(ctx context.Context, prefix string, visit func(key string, value []byte) error) error {
	from, end := []byte(prefix), []byte(clientv3.GetPrefixRangeEnd(prefix))
	for {
		page, err := s.etcd.Server.KV().Range(ctx, from, end, mvcc.RangeOptions{Limit: pageSize})
		if err != nil {
			return err
		}
		for _, pair := range page.KVs {
			if err := visit(string(pair.Key), pair.Value); err != nil {
				return err
			}
			from = []byte(string(pair.Key) + "\x00")
		}
		if len(page.KVs) < pageSize {
			return nil
		}
	}
}

// Put stores a value.
func (s *Server) Put(ctx context.Context, key string, value []byte) error {
	_, err := s.etcd.Server.Put(ctx, &etcdserverpb.PutRequest{Key: []byte(key), Value: value})
	return err
}

// Delete removes a key, if it is there.
func (s *Server) Delete(ctx context.Context, key string) error {
	_, err := s.etcd.Server.DeleteRange(ctx, &etcdserverpb.DeleteRangeRequest{Key: []byte(key)})
	return err
}

// quiet returns a logger that says nothing, and whose fatal lines can be caught.
func quiet() *zap.Logger { return zap.New(zapcore.NewNopCore(), zap.WithFatalHook(panicking{})) }

type panicking struct{}

func (panicking) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	for _, field := range fields {
		if err, isError := field.Interface.(error); isError {
			panic(entry.Message + ": " + err.Error())
		}
	}
	panic(entry.Message)
}

// catch must be deferred. etcd panics on data that it does not understand.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the embedded etcd cannot use the data: %v", cause)
	}
}
