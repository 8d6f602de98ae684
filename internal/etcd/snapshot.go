package etcd

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	// catchUpLimit is how long a member gets to show that it has every acknowledged write.
	catchUpLimit = 10 * time.Second
	stallLimit   = time.Minute
)

var errStalled = errors.New("it has sent nothing for a minute")

// Snapshot is one member's database at one moment, followed by its SHA-256, as etcdctl would save it.
type Snapshot struct {
	io.ReadCloser
	// Size includes the checksum.
	Size int64
	// Revision was current just before that moment.
	Revision int64
	// Version is the member's, and StorageVersion that of the database's schema.
	Version, StorageVersion string
}

// OpenSnapshot begins a snapshot of the member at host:port. Its moment lies within this call:
// a member that is behind or cut off, and would give older data, is an error.
func OpenSnapshot(ctx context.Context, endpoint string, trust *tls.Config) (_ *Snapshot, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	client, err := dial(ctx, []string{endpoint}, trust)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	r := &snapshotReader{ctx: ctx, cancel: cancel, client: client, endpoint: endpoint}
	defer func() {
		if err != nil {
			_ = r.Close()
		}
	}()
	conn := client.ActiveConnection()
	brief, stop := context.WithTimeout(ctx, catchUpLimit)
	defer stop()
	read, err := pb.NewKVClient(conn).Range(brief, &pb.RangeRequest{Key: []byte(compactionKey), CountOnly: true})
	if err != nil {
		return nil, r.failure(err)
	}
	maintenance := pb.NewMaintenanceClient(conn)
	member, err := maintenance.Status(brief, &pb.StatusRequest{})
	if err == nil {
		r.stream, err = maintenance.Snapshot(ctx, &pb.SnapshotRequest{})
	}
	if err != nil {
		return nil, r.failure(err)
	}
	first, err := r.receive()
	if err != nil {
		return nil, r.failure(err)
	}
	r.unread = first.Blob
	return &Snapshot{
		ReadCloser: r, Size: int64(len(first.Blob)) + int64(first.RemainingBytes) + sha256.Size,
		Revision: read.GetHeader().GetRevision(), Version: member.Version, StorageVersion: first.Version,
	}, nil
}

type snapshotReader struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	client   io.Closer
	endpoint string
	stream   pb.Maintenance_SnapshotClient
	unread   []byte
}

func (r *snapshotReader) receive() (*pb.SnapshotResponse, error) {
	defer time.AfterFunc(stallLimit, func() { r.cancel(errStalled) }).Stop()
	return r.stream.Recv()
}

func (r *snapshotReader) failure(err error) error {
	if r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	}
	return fmt.Errorf("etcd at %s: %w", r.endpoint, err)
}

func (r *snapshotReader) Read(buffer []byte) (int, error) {
	for len(r.unread) == 0 {
		next, err := r.receive()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		} else if err != nil {
			return 0, r.failure(err)
		}
		r.unread = next.Blob
	}
	n := copy(buffer, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snapshotReader) Close() error {
	defer r.cancel(nil)
	return r.client.Close()
}
