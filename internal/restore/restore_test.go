package restore

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"golang.org/x/crypto/nacl/secretbox"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeURL() url.URL {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return url.URL{Scheme: "http", Host: listener.Addr().String()}
}

// liveCluster starts real members on loopback, and returns the leader first.
func liveCluster(t *testing.T, size int) (members []*embed.Etcd) {
	var configs []*embed.Config
	var initial []string
	for i := range size {
		config := embed.NewConfig()
		config.Name, config.Dir, config.ZapLoggerBuilder = fmt.Sprint("m", i), t.TempDir(), embed.NewZapLoggerBuilder(quiet())
		config.ListenPeerUrls, config.ListenClientUrls = []url.URL{freeURL()}, []url.URL{freeURL()}
		config.AdvertisePeerUrls, config.AdvertiseClientUrls = config.ListenPeerUrls, config.ListenClientUrls
		configs, initial = append(configs, config), append(initial, config.Name+"="+config.ListenPeerUrls[0].String())
	}
	for _, config := range configs {
		config.InitialCluster = strings.Join(initial, ",")
		member := must(embed.StartEtcd(config))
		t.Cleanup(member.Close)
		members = append(members, member)
	}
	for _, member := range members {
		<-member.Server.ReadyNotify()
	}
	leader := slices.IndexFunc(members, func(m *embed.Etcd) bool { return m.Server.MemberID() == m.Server.Leader() })
	members[0], members[leader] = members[leader], members[0]
	return members
}

func put(ctx context.Context, member *embed.Etcd, key string, value []byte) error {
	_, err := member.Server.Put(ctx, &etcdserverpb.PutRequest{Key: []byte(key), Value: value})
	return err
}

func stored(kind string, object runtime.Object) []byte {
	object.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	return must(runtime.Encode(codec, object))
}

var secret = bytes.Repeat([]byte{7}, 32)

func keyFile(t *testing.T, name string, secret []byte) string {
	keys := fmt.Sprintf("{keys: [{name: %s, secret: %s}]}", name, base64.StdEncoding.EncodeToString(secret))
	path := filepath.Join(t.TempDir(), "encryption.yaml")
	check(t, os.WriteFile(path, fmt.Appendf(nil,
		"{kind: EncryptionConfiguration, resources: [{providers: [{secretbox: %s}, {aescbc: %[1]s}, {aesgcm: %[1]s}, {identity: {}}]}]}", keys), 0o600))
	return path
}

// encrypted follows the API server's documentation of each provider, and shares no code with seal.
func encrypted(provider, at string, plain []byte) []byte {
	out, block := []byte("k8s:enc:"+provider+":v1:key1:"), must(aes.NewCipher(secret))
	switch provider {
	case "secretbox":
		nonce := [24]byte{1}
		return secretbox.Seal(append(out, nonce[:]...), plain, &nonce, (*[32]byte)(secret))
	case "aesgcm":
		nonce := make([]byte, 12)
		return must(cipher.NewGCM(block)).Seal(append(out, nonce...), nonce, plain, []byte(at))
	}
	iv, padding := make([]byte, 16), 16-len(plain)%16
	padded := append(slices.Clone(plain), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCBCEncrypter(block, iv).CryptBlocks(padded, padded)
	return slices.Concat(out, iv, padded)
}

// savedCluster returns a snapshot of a small cluster whose database is full, as far as its alarm says.
func savedCluster(t *testing.T) string {
	member := liveCluster(t, 1)[0]
	values := map[string][]byte{
		"/k8s/namespaces/kube-system":   stored("Namespace", &corev1.Namespace{}),
		"/k8s/minions/n1":               stored("Node", &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}),
		"/k8s/example.com/things/one":   []byte(`{"apiVersion":"example.com/v1","kind":"Thing"}`),
		"/k8s/configmaps/default/noise": []byte("noise"),
		"/k8s/secrets/default/kms":      []byte("k8s:enc:kms:v2:vault:opaque"),
		"compact_rev_key":               []byte("1"),
	}
	for i := range pageSize + 2 {
		at := fmt.Sprint("/k8s/secrets/default/s", i)
		values[at] = encrypted([]string{"secretbox", "aescbc", "aesgcm"}[i%3], at, stored("Secret", &corev1.Secret{Data: map[string][]byte{"n": {byte(i)}}}))
	}
	for key, value := range values {
		check(t, put(t.Context(), member, key, value))
	}
	must(member.Server.Alarm(t.Context(), &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: 1, Alarm: etcdserverpb.AlarmType_NOSPACE}))
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{member.Config().ListenClientUrls[0].String()}, Logger: quiet()}))
	defer client.Close()
	path := filepath.Join(t.TempDir(), "etcd.db")
	check(t, os.WriteFile(path, must(io.ReadAll(must(client.SnapshotWithVersion(t.Context())).Snapshot)), 0o600))
	return path
}

func TestSnapshot(t *testing.T) {
	db, keys := savedCluster(t), keyFile(t, "key1", secret)

	t.Run("every provider's Secrets are read", func(t *testing.T) {
		scratch := t.TempDir()
		c, err := Check(t.Context(), db, keys, scratch)
		check(t, err)
		got := fmt.Sprint(c.Objects, c.Secrets, c.BehindKMS, c.Nodes, c.Damaged, c.Revision)
		if want := "105 102 1 [n1] [/k8s/configmaps/default/noise] 109"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if left := must(os.ReadDir(scratch)); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
	})

	t.Run("other keys", func(t *testing.T) {
		for reason, file := range map[string]string{"is not among": keyFile(t, "key2", secret), "is another": keyFile(t, "key1", make([]byte, 32))} {
			_, err := Check(t.Context(), db, file, t.TempDir())
			if closed, is := errors.AsType[*KeyError](err); !is || closed.Count != 102 || !strings.Contains(err.Error(), reason) {
				t.Errorf("want 102 Secrets whose key %s, and got %v", reason, err)
			}
		}
	})

	t.Run("damage", func(t *testing.T) {
		whole := must(os.ReadFile(db))
		flipped := slices.Clone(whole)
		flipped[len(whole)/2] ^= 1
		for _, c := range []struct {
			data []byte
			want string
		}{{nil, "cut short"}, {whole[:len(whole)-32], "cut short"}, {whole[:len(whole)-4096], "checksum does not match"}, {flipped, "checksum does not match"}} {
			path := filepath.Join(t.TempDir(), "bad.db")
			check(t, os.WriteFile(path, c.data, 0o600))
			if _, err := Check(t.Context(), path, keys, t.TempDir()); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%d bytes: want %q, and got %v", len(c.data), c.want, err)
			}
		}
	})

	t.Run("changes last, and no old revision can be read", func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "data")
		origin := must(Snapshot(db, dir))
		read := func(server *Server) (*Store, map[string]*corev1.Secret) {
			store, secrets := must(NewStore(t.Context(), server, must(ReadKeys(keys)), "k8s")), map[string]*corev1.Secret{}
			check(t, Each(t.Context(), store, "secrets/", func(path string, s *corev1.Secret) error { secrets[path] = s; return nil }))
			return store, secrets
		}
		server := must(Open(t.Context(), dir))
		store, _ := read(server)
		check(t, store.Put(t.Context(), server, "secrets/default/new", &corev1.Secret{Data: map[string][]byte{"k": []byte("hunter2")}}))
		check(t, store.Delete(t.Context(), server, "secrets/default/s0"))
		check(t, server.Move(t.Context(), "https://192.0.2.1:2380"))
		server.Close()

		server = must(Open(t.Context(), dir))
		defer server.Close()
		if _, secrets := read(server); secrets["secrets/default/s0"] != nil || string(secrets["secrets/default/new"].Data["k"]) != "hunter2" {
			t.Error("the changes are lost")
		}
		if bytes.Contains(must(os.ReadFile(filepath.Join(dir, database))), []byte("hunter2")) {
			t.Error("the new Secret is not encrypted")
		}
		if members := server.etcd.Server.Cluster().Members(); len(members) != 1 || members[0].PeerURLs[0] != "https://192.0.2.1:2380" {
			t.Errorf("the members are %+v", members)
		}
		_, err := server.etcd.Server.KV().Range(t.Context(), []byte("/"), nil, mvcc.RangeOptions{Rev: origin.Revision + 1000})
		if !errors.Is(err, mvcc.ErrCompacted) {
			t.Errorf("a revision that the old cluster could have reached gives %v", err)
		}
	})
}

func TestSealIsTheReverseOfOpen(t *testing.T) {
	keys := must(ReadKeys(keyFile(t, "key1", secret)))
	for _, k := range keys.keys {
		for size := range 33 {
			plain := append(slices.Clone(protobufMark), make([]byte, size)...)
			if got, _, err := keys.open("/a", must(k.seal("/a", plain))); err != nil || !bytes.Equal(got, plain) {
				t.Errorf("%s, %d bytes: %q, %v", k.provider, size, got, err)
			}
		}
	}
}

func TestASecondRestorePassesTheFirst(t *testing.T) {
	now := time.Now()
	first := 100 + bump(100, now)
	if again := 100 + bump(100, now.Add(time.Minute)); again < first+1_000_000 {
		t.Errorf("the first restore began at %d, and the second at %d", first, again)
	}
	if jump := bump(int64(first), time.Unix(0, 0)); jump < 1_000_000_000 {
		t.Errorf("with a wrong clock it jumps by %d", jump)
	}
}

func TestSalvageKeepsWhatWasNotKnownToBeCommitted(t *testing.T) {
	members := liveCluster(t, 2)
	survivor := members[0]
	check(t, put(t.Context(), survivor, "/committed", nil))
	survivor.Server.CutPeer(members[1].Server.MemberID())
	limited, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if put(limited, survivor, "/only in the log", nil) == nil {
		t.Fatal("a write was committed with no quorum")
	}
	members[1].Server.HardStop()

	dataDir, dir, scratch := survivor.Config().Dir, filepath.Join(t.TempDir(), "data"), t.TempDir()
	_, last, err := Salvage(t.Context(), dataDir, dir, scratch)
	check(t, err)
	if now := must(LastIndex(dataDir)); now != last || last <= survivor.Server.CommittedIndex() {
		t.Errorf("it kept %d entries of %d, of which %d were committed", last, now, survivor.Server.CommittedIndex())
	}
	server := must(Open(t.Context(), dir))
	defer server.Close()
	check(t, server.Put(t.Context(), "/with no other member", nil))
	var keys []string
	check(t, server.Each(t.Context(), "/", func(key string, _ []byte) error { keys = append(keys, key); return nil }))
	if want := []string{"/committed", "/only in the log", "/with no other member"}; !slices.Equal(keys, want) {
		t.Errorf("the keys are %q", keys)
	}
	if _, _, err := Salvage(t.Context(), t.TempDir(), dir, scratch); err == nil || len(must(os.ReadDir(scratch))) > 0 {
		t.Errorf("an empty directory gives %v, and the scratch directory holds %v", err, must(os.ReadDir(scratch)))
	}
}

func TestNeedRoom(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "not", "yet")
	check(t, NeedRoom(absent, 1))
	if err := NeedRoom(absent, 1<<60); err == nil || !strings.Contains(err.Error(), "too full") {
		t.Errorf("got %v", err)
	}
}
