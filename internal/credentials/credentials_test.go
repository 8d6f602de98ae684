package credentials

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

var (
	now  = time.Now()
	node = nodestate.Node{Name: "n1", Address: netip.MustParseAddr("192.0.2.11"), SharedNames: []string{"kubernetes"}, Etcd: &nodestate.Member{}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func put(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := durable.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// assets makes an asset directory whose cluster authority is an intermediate of corporate.
func assets(t *testing.T) (dir string, corporate *pki.Authority) {
	dir, corporate = t.TempDir(), must(pki.NewAuthority("corporate", now))
	key := must(pki.NewKey())
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "cluster"}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(5 * pki.Year), IsCA: true, BasicConstraintsValid: true}
	cert := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, corporate.Cert, key.Public(), corporate.Key))))
	for _, name := range []authorityName{clusterCA, frontProxyCA, kubeletCA, etcdCA} {
		authority := must(pki.NewAuthority(string(name), now))
		if name == clusterCA {
			authority = &pki.Authority{Cert: cert, Key: key, Chain: corporate.Certs()}
		}
		put(t, dir+"/tls/"+string(name)+".crt", pki.EncodeCerts(authority.Certs()...))
		put(t, dir+"/tls/"+string(name)+".key", must(pki.EncodeKey(authority.Key)))
	}
	put(t, dir+"/tls/service-account.key", must(pki.EncodeKey(must(pki.NewKey()))))
	put(t, dir+"/tls/encryption.yaml", []byte("kind: EncryptionConfiguration\nresources: [{providers: [{identity: {}}]}]\n"))
	return dir, corporate
}

func install(t *testing.T, dir string, node nodestate.Node) layout.Root {
	t.Helper()
	root := layout.Root(t.TempDir())
	if err := InstallAuthorities(root, dir); err != nil {
		t.Fatal(err)
	}
	must(Ensure(root, node, now))
	if changed, problems := must(Ensure(root, node, now.Add(time.Hour))), Check(root, node, now); len(changed)+len(problems) > 0 {
		t.Fatalf("a second run wrote %q, and Check found %v", changed, problems)
	}
	return root
}

// handshake connects a client and a server, each with a pair and the authority that it trusts.
func handshake(root layout.Root, name, serverPair, clientTrusts, clientPair, serverTrusts string) error {
	pair := func(path string) []tls.Certificate {
		return []tls.Certificate{must(tls.LoadX509KeyPair(root.Path(path), root.Path(strings.Replace(path, ".crt", ".key", 1))))}
	}
	pool := func(path string) *x509.CertPool {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(must(os.ReadFile(root.Path(path))))
		return pool
	}
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: pair(serverPair), ClientCAs: pool(serverTrusts), ClientAuth: tls.RequireAndVerifyClientCert}))
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		served <- conn.(*tls.Conn).Handshake()
	}()
	conn := tls.Client(must(net.Dial("tcp", listener.Addr().String())), &tls.Config{ServerName: name, Certificates: pair(clientPair), RootCAs: pool(clientTrusts)})
	defer conn.Close()
	_, err := io.ReadAll(conn)
	return errors.Join(err, <-served)
}

func TestWhoTrustsWhom(t *testing.T) {
	dir, corporate := assets(t)
	root := install(t, dir, node)
	key := must(pki.NewKey())
	put(t, root.Path("/corporate.crt"), pki.EncodeCerts(corporate.Cert))
	put(t, root.Path("/colleague.pem"), append(pki.EncodeCerts(must(corporate.Issue(client("colleague"), key, now))), must(pki.EncodeKey(key))...))
	api, etcd, ca := layout.PKI+"/apiserver.crt", layout.PKI+"/etcd/server.crt", clusterCA.cert()
	probe, scheduler := credential(component.Proxy, layout.ClientFile), credential(component.Scheduler, layout.ServingFile)
	for _, c := range []struct {
		works                                            bool
		name, server, clientTrusts, client, serverTrusts string
	}{
		{true, "127.0.0.1", api, ca, KubeletClient, ca},
		{true, "kubernetes", api, "/corporate.crt", probe, ca},
		{true, "192.0.2.11", layout.KubeletServingCert, kubeletCA.cert(), layout.PKI + "/apiserver-kubelet-client.crt", ca},
		{true, "127.0.0.1", etcd, etcdCA.cert(), etcdClientCert, etcdCA.cert()},
		{true, "::1", etcd, credential(component.Proxy, layout.EtcdCAFile), credential(component.Proxy, layout.EtcdClientFile), etcdCA.cert()},
		{true, "kube-scheduler", scheduler, ca, probe, ca},
		{false, "127.0.0.1", scheduler, ca, probe, ca},
		{false, "192.0.2.11", layout.KubeletServingCert, ca, probe, ca},
		{false, "127.0.0.1", api, ca, "/colleague.pem", ca},
		{false, "127.0.0.1", etcd, etcdCA.cert(), probe, etcdCA.cert()},
	} {
		if err := handshake(root, c.name, c.server, c.clientTrusts, c.client, c.serverTrusts); (err == nil) != c.works {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestEveryDamagedFileIsMendedOrReported(t *testing.T) {
	dir, _ := assets(t)
	root := install(t, dir, node)
	irreplaceable := []string{clusterCA.key(), chainFile, serviceAccountKey, EncryptionFile}
	for _, name := range []authorityName{frontProxyCA, kubeletCA, etcdCA} {
		irreplaceable = append(irreplaceable, name.cert(), name.key())
	}
	_ = filepath.WalkDir(root.Path(), func(path string, entry fs.DirEntry, _ error) error {
		if !entry.Type().IsRegular() {
			return nil
		}
		renewable := !slices.Contains(irreplaceable, strings.TrimPrefix(path, string(root)))
		put(t, path, nil)
		if problems := Check(root, node, now); len(problems) == 0 || problems[0].Renewable != renewable {
			t.Errorf("%s: Check found %v", path, problems)
		}
		if _, err := Ensure(root, node, now); (err == nil) != renewable {
			t.Errorf("%s: Ensure returned %v", path, err)
		}
		if !renewable {
			if err := InstallAuthorities(root, dir); err != nil {
				t.Fatal(err)
			}
			must(Ensure(root, node, now))
		}
		if problems := Check(root, node, now); len(problems) > 0 {
			t.Fatalf("%s: %v remain", path, problems)
		}
		return nil
	})
}

func TestRenewal(t *testing.T) {
	dir, _ := assets(t)
	root := install(t, dir, node)
	changed := must(Ensure(root, node, now.Add(pki.Year*3/4)))
	if len(changed) != len(leaves(node))-1 || slices.Contains(changed, KubeletClient) || slices.ContainsFunc(changed, func(p string) bool { return strings.HasSuffix(p, ".key") }) {
		t.Errorf("all but the kubelet's should be renewed, with their keys kept: %q", changed)
	}
	for _, later := range []time.Time{now.Add(3 * pki.Year), now.Add(5*pki.Year - time.Hour)} {
		if !slices.Contains(must(Ensure(root, node, later)), KubeletClient) || len(Check(root, node, later)) > 0 {
			t.Errorf("expired certificates were not replaced at %s", later)
		}
		if changed := must(Ensure(root, node, later.Add(time.Minute))); len(changed) > 0 {
			t.Errorf("renewed again a minute after %s: %q", later, changed)
		}
	}
}

func TestAnotherClustersKeysAreRefused(t *testing.T) {
	first, _ := assets(t)
	second, _ := assets(t)
	root := install(t, first, node)
	if err := InstallAuthorities(root, second); err == nil || len(Check(root, node, now)) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestExternalEtcd(t *testing.T) {
	dir, _ := assets(t)
	key := must(pki.NewKey())
	cert := must(must(readAuthority(dir+"/tls/etcd/ca.crt", dir+"/tls/etcd/ca.key")).Issue(client("given"), key, now))
	put(t, dir+"/tls/etcd/client.crt", pki.EncodeCerts(cert))
	put(t, dir+"/tls/etcd/client.key", must(pki.EncodeKey(key)))
	_ = os.Remove(dir + "/tls/etcd/ca.key")
	external := node
	external.Etcd = nil
	root := install(t, dir, external)
	for _, path := range []string{etcdClientCert, credential(component.Proxy, layout.EtcdClientFile)} {
		if !must(parseFile(root.Path(path), pki.ParseCerts))[0].Equal(cert) {
			t.Errorf("%s is not the user's certificate", path)
		}
	}
	if problems := Check(root, external, now.Add(2*pki.Year)); exists(root.Path(layout.PKI, "etcd/server.crt")) || problems[0].Path != etcdClientCert || problems[0].Renewable {
		t.Errorf("got %v", problems)
	}
}
