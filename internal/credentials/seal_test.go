package credentials

import (
	"bytes"
	"crypto/x509"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

type machine struct {
	root layout.Root
	node nodestate.Node
	key  []byte
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func founder(t *testing.T) machine {
	dir, _ := assets(t)
	m := machine{root: install(t, dir, node), node: node}
	m.node.Cluster = pki.Fingerprint(m.authority())
	check(t, nodestate.NodeFile(m.root).Write(m.node))
	return m
}

func (m machine) authority() *x509.Certificate {
	return must(parseFile(m.root.Path(clusterCA.cert()), pki.ParseCerts))[0]
}

func (m machine) admit(t *testing.T) machine {
	w := machine{root: layout.Root(t.TempDir()), node: nodestate.Node{
		Name: "n2", Address: netip.MustParseAddr("192.0.2.12"), Cluster: m.node.Cluster, Components: nodestate.WorkerComponents(),
	}}
	w.key = must(x509.MarshalPKIXPublicKey(must(NodeKey(w.root)).Public()))
	check(t, InstallTrust(w.root, m.authority()))
	check(t, InstallAnswer(w.root, w.node, must(Sign(m.root, admission.Request{Name: w.node.Name, Address: w.node.Address, Key: w.key}, now))))
	must(Ensure(w.root, w.node, now))
	return w
}

func (m machine) files(t *testing.T) (paths []string) {
	check(t, filepath.WalkDir(m.root.Path(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, strings.TrimPrefix(path, string(m.root)))
		}
		return err
	}))
	return paths
}

func TestAWorkerBecomesAServerAndAWorkerAgain(t *testing.T) {
	first := founder(t)
	second := first.admit(t)
	if problems := Check(second.root, second.node, now); len(problems) > 0 || HoldsKeys(second.root) {
		t.Fatalf("a new worker has keys, or the problems %v", problems)
	}
	workers := second.files(t)

	sealed := must(Seal(first.root, second.key))
	if bytes.Contains(sealed, []byte(layout.PKI)) {
		t.Fatal("the parcel can be read")
	}
	promoted := second.node
	promoted.Components, promoted.Etcd = nil, &nodestate.Member{}
	check(t, Unseal(second.root, second.node, sealed))
	must(Ensure(second.root, promoted, now))
	if problems := Check(second.root, promoted, now); len(problems) > 0 {
		t.Fatalf("a new server has the problems %v", problems)
	}
	for _, path := range []string{clusterCA.key(), etcdCA.key(), serviceAccountKey, EncryptionFile} {
		if !bytes.Equal(must(os.ReadFile(first.root.Path(path))), must(os.ReadFile(second.root.Path(path)))) {
			t.Errorf("the servers differ in %s", path)
		}
	}

	check(t, Wipe(second.root, second.node))
	must(Ensure(second.root, second.node, now))
	if left := second.files(t); !slices.Equal(left, workers) {
		t.Errorf("a demoted node has\n%q\nand a worker\n%q", left, workers)
	}
}

func TestSealedKeysOpenOnlyWhereTheyBelong(t *testing.T) {
	first := founder(t)
	second, third := first.admit(t), first.admit(t)
	if err := Unseal(third.root, third.node, must(Seal(first.root, second.key))); err == nil || HoldsKeys(third.root) {
		t.Errorf("another node opened the keys: %v", err)
	}
	if err := Unseal(second.root, second.node, must(Seal(founder(t).root, second.key))); err == nil || HoldsKeys(second.root) {
		t.Errorf("another cluster's keys were taken: %v", err)
	}
	put(t, first.root.Path(serviceAccountKey), nil)
	if _, err := Seal(first.root, second.key); err == nil {
		t.Error("a damaged key was passed on")
	}
}

func TestAWorkerAsksForItsServingCertificateInTime(t *testing.T) {
	w := founder(t).admit(t)
	moved := w.node
	moved.Address = netip.MustParseAddr("192.0.2.99")
	if ServingIsDue(w.root, w.node, now) || !ServingIsDue(w.root, w.node, now.Add(pki.Year*3/4)) || !ServingIsDue(w.root, moved, now) {
		t.Error("it is due when it is old or for another address, and only then")
	}
}
