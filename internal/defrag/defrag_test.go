package defrag

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/progress"
)

func member(id uint64, size, inUse int64, edits ...func(*etcd.Member)) etcd.Member {
	m := etcd.Member{ID: id, Name: fmt.Sprint("n", id), Healthy: true, Space: etcd.Space{Size: size << 20, InUse: inUse << 20, Quota: 2 << 30}}
	for _, edit := range edits {
		edit(&m)
	}
	return m
}

func TestNext(t *testing.T) {
	leads, ails, learns := func(m *etcd.Member) { m.Leader = true }, func(m *etcd.Member) { m.Healthy = false }, func(m *etcd.Member) { m.Learner = true }
	for name, c := range map[string]struct {
		members []etcd.Member
		since   time.Duration
		want    uint64
	}{
		"a follower first":              {[]etcd.Member{member(1, 900, 300, leads), member(2, 300, 300), member(3, 900, 300)}, rest, 3},
		"then the leader":               {[]etcd.Member{member(1, 900, 300, leads), member(2, 300, 300)}, rest, 1},
		"too little to gain":            {[]etcd.Member{member(1, 100, 10), member(2, 900, 600)}, rest, 0},
		"another is down":               {[]etcd.Member{member(1, 900, 300), member(2, 0, 0, ails), member(3, 900, 300)}, rest, 0},
		"another is joining":            {[]etcd.Member{member(1, 900, 300), member(2, 9, 9, learns)}, rest, 0},
		"lately done":                   {[]etcd.Member{member(1, 900, 300), member(2, 900, 300)}, time.Hour, 0},
		"lately done, and nearly full":  {[]etcd.Member{member(1, 1800, 1500), member(2, 900, 300)}, time.Hour, 1},
		"nearly full of objects":        {[]etcd.Member{member(1, 1800, 1790)}, rest, 0},
		"alone, and soon done":          {[]etcd.Member{member(1, 900, 50)}, rest, 1},
		"alone, with a long pause":      {[]etcd.Member{member(1, 900, 300)}, rest, 0},
		"alone, and about to fill up":   {[]etcd.Member{member(1, 1800, 300)}, rest, 1},
		"just tried, though still full": {[]etcd.Member{member(1, 1800, 300)}, time.Minute, 0},
	} {
		if got, _ := Next(c.members, func(uint64) time.Duration { return c.since }); got.ID != c.want {
			t.Errorf("%s: it chose member %d, want %d", name, got.ID, c.want)
		}
	}
}

func TestAMemberThatIsDownStopsAReclaimOnlyWhileWritesWork(t *testing.T) {
	down := etcd.Member{Name: "n2", Problem: "it does not answer"}
	if mayPause([]etcd.Member{member(1, 9, 1), down}) == nil {
		t.Error("a second member may pause")
	}
	if err := mayPause([]etcd.Member{{Name: "n1", Problem: "memberID:1 alarm:NOSPACE"}, down}); err != nil {
		t.Error(err)
	}
}

func loopback(t *testing.T) url.URL {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return url.URL{Scheme: "http", Host: listener.Addr().String()}
}

func TestReclaimOnARealDatabaseThatIsFull(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync, config.QuotaBackendBytes = t.TempDir(), true, 32<<20
	config.ListenPeerUrls, config.ListenClientUrls = []url.URL{loopback(t)}, []url.URL{loopback(t)}
	config.AdvertisePeerUrls, config.AdvertiseClientUrls = config.ListenPeerUrls, config.ListenClientUrls
	config.InitialCluster, config.ZapLoggerBuilder = config.InitialClusterFromName(config.Name), embed.NewZapLoggerBuilder(zap.NewNop())
	server, err := embed.StartEtcd(config)
	check(err)
	defer server.Close()
	endpoints := []string{config.ListenClientUrls[0].Host}
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	check(err)
	defer client.Close()
	widgets := 0
	fill := func() {
		for before := widgets; ; widgets++ {
			if _, err := client.Put(ctx, fmt.Sprintf("/registry/example.com/widgets/default/%d", widgets), strings.Repeat("x", 1<<20)); err != nil {
				if widgets == before {
					t.Fatalf("there is no room for one more: %v", err)
				}
				return
			}
		}
	}

	c := &Cluster{Admin: etcd.NewAdmin(func() (*tls.Config, error) { return nil, nil }), Name: component.Etcd, gateway: probe.NewClient(probe.Trust{}), scheme: "http://"}
	defer c.Close()
	reclaim := Reclaim{Progress: progress.New(io.Discard), Ask: func(ctx context.Context, r Request) (Answer, error) {
		if r.Etcd == component.Events {
			return Answer{}, nil
		}
		return c.serve(ctx, endpoints, r)
	}}
	// Filling leaves free pages, the more the oftener etcd commits. Those are given back until only objects remain.
	for err == nil {
		fill()
		_, err = reclaim.Run(ctx)
	}
	if !strings.Contains(err.Error(), "still full") || !strings.Contains(err.Error(), "widgets.example.com") {
		t.Fatalf("with nothing to give back: %v", err)
	}

	// A snapshot that nobody reads stays open, since it is larger than the connection's buffers.
	streaming, stop := context.WithCancel(ctx)
	snapshot, err := client.Snapshot(streaming)
	check(err)
	_, err = snapshot.Read(make([]byte, 1))
	check(err)
	if _, err := reclaim.Run(ctx); !errors.Is(err, ErrSnapshot) {
		t.Errorf("during a snapshot: %v", err)
	}
	_, err = io.Copy(io.Discard, snapshot)
	check(err)
	stop()

	_, err = client.Delete(ctx, "/registry/", clientv3.WithPrefix())
	check(err)
	outcomes, err := reclaim.Run(ctx)
	check(err)
	if o := outcomes[0]; !o.WasFull || o.After[0].Space.Size > 1<<20 || !o.After[0].Healthy {
		t.Errorf("it came to %+v", o)
	}
	_, err = client.Put(ctx, "key", "value")
	check(err)
}
