package etcd_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/lull"
	"keelson.dev/keelson/internal/probe"
)

func listen(t *testing.T) (net.Listener, netip.AddrPort) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func freePort(t *testing.T) netip.AddrPort {
	listener, address := listen(t)
	_ = listener.Close()
	return address
}

// startMember runs a real member, and returns its client endpoint.
func startMember(t *testing.T, name string, peer netip.AddrPort, cluster, state string) string {
	config, client := embed.NewConfig(), freePort(t).String()
	config.Name, config.Dir, config.InitialCluster, config.ClusterState = name, t.TempDir(), cluster, state
	config.ListenPeerUrls, config.ListenClientUrls = []url.URL{{Scheme: "https", Host: peer.String()}}, []url.URL{{Scheme: "http", Host: client}}
	config.AdvertisePeerUrls, config.AdvertiseClientUrls = config.ListenPeerUrls, config.ListenClientUrls
	config.PeerAutoTLS, config.SelfSignedCertValidity, config.UnsafeNoFsync = true, 1, true
	// The check would only make the test wait for five seconds of contact.
	config.StrictReconfigCheck = false
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	server, err := embed.StartEtcd(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return client
}

func TestALullIsHeardBeforeItsChangeAndEndsAfterIt(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	peer := freePort(t)
	member, client := "http://"+startMember(t, "n1", peer, fmt.Sprintf("n1=https://%s", peer), embed.ClusterStateFlagNew), probe.NewClient(probe.Trust{})
	heard := make(chan bool, 1000)
	following.Go(func() { _ = lull.Follow(ctx, client, member, func(begins bool) { heard <- begins }) })
	// The first lulls may come before the watch.
	for begun := false; !begun && ctx.Err() == nil; {
		_ = lull.Around(ctx, client, member, func() error {
			for len(heard) > 0 {
				begun = <-heard
			}
			return nil
		})
	}
	select {
	case begins := <-heard:
		if begins {
			t.Error("a lull began twice")
		}
	case <-ctx.Done():
		t.Error("no lull was heard to begin and end")
	}
}

func TestASecondMemberTakesOverFromTheFirst(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	peer1, peer2 := freePort(t), freePort(t)
	cluster := fmt.Sprintf("n1=https://%s", peer1)
	endpoints := []string{startMember(t, "n1", peer1, cluster, embed.ClusterStateFlagNew)}
	admin := etcd.NewAdmin(func() (*tls.Config, error) { return nil, nil })
	defer admin.Close()

	ids := map[string]uint64{}
	// await repeats a change until the members are as wanted.
	await := func(want string, change func() error) {
		t.Helper()
		for {
			members, err := admin.Survey(ctx, endpoints)
			var got []string
			for _, m := range members {
				ids[m.Name] = m.ID
				got = append(got, fmt.Sprintf("%s healthy=%t learner=%t leader=%t", m.Name, m.Healthy, m.Learner, m.Leader))
			}
			if slices.Sort(got); strings.Join(got, ", ") == want {
				return
			}
			if err == nil && change != nil {
				err = change()
			}
			if ctx.Err() != nil {
				t.Fatalf("the members are %q, want %q: %v", got, want, err)
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
	const first, second = "n1 healthy=true learner=false leader=", "n2 healthy=true learner=false leader="
	await(first+"true", nil)
	await(" healthy=false learner=true leader=false, "+first+"true", func() error { return admin.AddLearner(ctx, freePort(t)) })
	if err := admin.Readdress(ctx, ids[""], peer2); err != nil {
		t.Fatal(err)
	}
	endpoints = append(endpoints, startMember(t, "n2", peer2, fmt.Sprintf("%s,n2=https://%s", cluster, peer2), embed.ClusterStateFlagExisting))
	await(first+"true, n2 healthy=true learner=true leader=false", nil)
	if _, err := etcd.Listed(ctx, endpoints[1:], nil); err == nil {
		t.Error("a learner passed for a quorum")
	}
	await(first+"true, "+second+"false", func() error { return admin.Promote(ctx, ids["n2"]) })
	await(first+"false, "+second+"true", func() error { return admin.MoveLeader(ctx, ids["n2"]) })
	// etcd panics if it is asked for its status in the second between its removal and its exit.
	endpoints = endpoints[1:]
	await(second+"true", func() error { return admin.Remove(ctx, ids["n1"]) })

	_, silent := listen(t)
	members, err := etcd.Listed(ctx, append([]string{silent.String()}, endpoints...), nil)
	if err != nil || len(members) != 1 || members[0].ID != ids["n2"] || members[0].Address != peer2.Addr() {
		t.Errorf("past a silent member the list is %+v: %v", members, err)
	}
	if members, err = etcd.Members(ctx, "http://"+endpoints[0], nil); err != nil || len(members) != 1 || !members[0].Healthy {
		t.Errorf("the member knows of %+v: %v", members, err)
	}
}
