package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

// Space describes a member's database, in bytes. The quota applies to Size, the whole file.
type Space struct {
	Size  int64 `json:"size"`
	InUse int64 `json:"inUse"`
	Quota int64 `json:"quota"`
}

// Free returns what a defragmentation would give back.
func (s Space) Free() int64 { return s.Size - s.InUse }

// Tight reports whether the file has reached four fifths of its quota.
func (s Space) Tight() bool { return s.Quota > 0 && s.Size >= s.Quota/5*4 }

// MiB writes a number of bytes for people.
func MiB(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// Answers reports whether the member has said how it is, healthy or not.
func (m Member) Answers() bool { return m.Space.Size > 0 }

// Full reports whether the member refuses writes because some member has reached its quota.
// It reads Problem, which is all that an earlier build's report has.
func (m Member) Full() bool { return strings.Contains(m.Problem, pb.AlarmType_NOSPACE.String()) }

// Endpoint returns the host:port that the member advertises to clients, or "".
func (m Member) Endpoint() string {
	if len(m.ClientURLs) == 0 {
		return ""
	}
	return hostOf(m.ClientURLs[0])
}

// Defragment rewrites a member's database without its free pages. The member answers nothing meanwhile,
// and goes on to the end even if ctx does not.
func (a *Admin) Defragment(ctx context.Context, m Member) error {
	return a.call(m.Endpoint(), func(conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

// Compact drops all history, and returns when this member has freed its pages.
func (a *Admin) Compact(ctx context.Context, m Member) error {
	err := a.call(m.Endpoint(), func(conn *grpc.ClientConn) error {
		kv := pb.NewKVClient(conn)
		now, err := kv.Range(ctx, &pb.RangeRequest{Key: []byte(compactionKey), CountOnly: true})
		if err == nil {
			_, err = kv.Compact(ctx, &pb.CompactionRequest{Revision: now.GetHeader().GetRevision(), Physical: true})
		}
		return err
	})
	// etcd gives this answer too only after the earlier compaction has finished there.
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
}

// Disarm lets a database that was full take writes again. It leaves an alarm about corruption alone.
func (a *Admin) Disarm(ctx context.Context) error {
	return a.change(func(conn *grpc.ClientConn) error {
		maintenance := pb.NewMaintenanceClient(conn)
		raised, err := maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		for _, alarm := range raised.GetAlarms() {
			if err == nil && alarm.Alarm == pb.AlarmType_NOSPACE {
				_, err = maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
			}
		}
		return err
	})
}

// Share is what one kind of object takes of the database.
type Share struct {
	Resource string `json:"resource"`
	Objects  int    `json:"objects"`
	// Bytes is an estimate, from a sample.
	Bytes int64 `json:"bytes"`
}

const (
	registry = "/registry/"
	keysPage = 10000
	samples  = 16
)

// Shares returns what the API's resources take, the largest first.
func (a *Admin) Shares(ctx context.Context) (shares []Share, _ error) {
	err := a.change(func(conn *grpc.ClientConn) error {
		kv := pb.NewKVClient(conn)
		keys, err := keysByResource(ctx, kv)
		if err != nil {
			return err
		}
		for _, resource := range slices.Sorted(maps.Keys(keys)) {
			all, sampled := keys[resource], int64(0)
			taken := min(samples, len(all))
			for i := range taken {
				found, err := kv.Range(ctx, &pb.RangeRequest{Key: all[i*len(all)/taken], Serializable: true}, grpc.MaxCallRecvMsgSize(64<<20))
				if err != nil {
					return err
				}
				for _, pair := range found.Kvs {
					sampled += int64(len(pair.Key) + len(pair.Value))
				}
			}
			shares = append(shares, Share{Resource: resource, Objects: len(all), Bytes: sampled * int64(len(all)) / int64(taken)})
		}
		return nil
	})
	slices.SortStableFunc(shares, func(x, y Share) int { return cmp.Compare(y.Bytes, x.Bytes) })
	return shares, err
}

func keysByResource(ctx context.Context, kv pb.KVClient) (map[string][][]byte, error) {
	keys := map[string][][]byte{}
	// '0' follows '/'.
	request := &pb.RangeRequest{Key: []byte(registry), RangeEnd: []byte("/registry0"), KeysOnly: true, Limit: keysPage, Serializable: true}
	for {
		page, err := kv.Range(ctx, request, grpc.MaxCallRecvMsgSize(64<<20))
		if err != nil {
			return nil, err
		}
		for _, pair := range page.Kvs {
			resource, rest, _ := strings.Cut(strings.TrimPrefix(string(pair.Key), registry), "/")
			// A custom resource's keys begin with its group.
			if plural, _, found := strings.Cut(rest, "/"); found && strings.Contains(resource, ".") {
				resource = plural + "." + resource
			}
			keys[resource], request.Key = append(keys[resource], pair.Key), append(slices.Clip(pair.Key), 0)
		}
		if !page.More {
			return keys, nil
		}
	}
}
