package credentials

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

const firstKeys = "kind: EncryptionConfiguration\nresources: [{resources: [secrets], providers: [{secretbox: {keys: [{name: key1, secret: b2xk}]}}]}]\n"

func encrypting(t *testing.T) (m machine, assetDir string) {
	assetDir, _ = assets(t)
	put(t, assetDir+"/tls/encryption.yaml", []byte(firstKeys))
	m = machine{root: install(t, assetDir, node), node: node}
	m.node.Cluster = pki.Fingerprint(m.authority())
	check(t, nodestate.NodeFile(m.root).Write(m.node))
	return m, assetDir
}

func (m machine) hash() string { return must(Encryption(m.root)).Hash }

func (m machine) advance(t *testing.T, versions int) {
	t.Helper()
	for range versions {
		check(t, AdvanceEncryption(m.root, m.hash()))
	}
}

func (m machine) promote(t *testing.T, sealed []byte) machine {
	t.Helper()
	m.node.Components, m.node.Etcd = nil, &nodestate.Member{}
	check(t, Unseal(m.root, m.node, sealed))
	must(Ensure(m.root, m.node, now))
	return m
}

func TestAKeyGoesFromServerToServer(t *testing.T) {
	first, _ := encrypting(t)
	second, third := first.admit(t), first.admit(t)
	workers := second.files(t)
	second, third = second.promote(t, must(Seal(first.root, second.key))), third.promote(t, must(Seal(first.root, third.key)))
	var parcels [][]byte
	for range 3 {
		before := first.hash()
		first.advance(t, 1)
		if err := AdvanceEncryption(first.root, before); !errors.Is(err, ErrEncryptionChanged) {
			t.Fatalf("a step that was sent twice: %v", err)
		}
		parcel := must(SealEncryption(first.root, first.hash(), second.key))
		if bytes.Contains(parcel, []byte("keelson-1")) || AdoptEncryption(third.root, third.hash(), parcel) == nil {
			t.Fatal("others can open the parcel")
		}
		if check(t, AdoptEncryption(second.root, second.hash(), parcel)); second.hash() != first.hash() {
			t.Fatal("the servers differ")
		}
		parcels = append(parcels, parcel)
	}
	if AdoptEncryption(second.root, second.hash(), parcels[0]) == nil {
		t.Error("an earlier file was taken")
	}
	if AdoptEncryption(third.root, third.hash(), must(SealEncryption(first.root, first.hash(), third.key))) == nil {
		t.Error("a server gave up the key that it writes with")
	}
	check(t, Wipe(second.root, second.node))
	second.node.Components, second.node.Etcd = nodestate.WorkerComponents(), nil
	if must(Ensure(second.root, second.node, now)); !slices.Equal(second.files(t), workers) {
		t.Errorf("a demoted node has %q", second.files(t))
	}
}

func TestAServerThatIsGivenTheKeysAgainNeverGoesBack(t *testing.T) {
	first, _ := encrypting(t)
	second := first.admit(t)
	early := must(Seal(first.root, second.key))
	second = second.promote(t, early)
	first.advance(t, 6)
	for _, parcel := range [][]byte{must(Seal(first.root, second.key)), early} {
		if check(t, CatchUp(second.root, second.node, parcel)); second.hash() != first.hash() {
			t.Fatalf("it has %+v", must(Encryption(second.root)))
		}
	}
}

func TestTheAssetDirectoryCannotBringAnOldKeyBack(t *testing.T) {
	m, assetDir := encrypting(t)
	m.advance(t, 3)
	rotated, kept := m.hash(), must(os.ReadFile(m.root.Path(EncryptionFile)))
	restore := func() error { return RestoreAuthorities(m.root, assetDir) }
	ensure := func() error { _, err := Ensure(m.root, m.node, now); return err }
	for _, mend := range []func() error{restore, ensure} {
		check(t, mend())
		put(t, m.root.Path(EncryptionFile), nil)
		if check(t, mend()); m.hash() != rotated {
			t.Fatal("the file was not mended from its spare")
		}
	}

	put(t, m.root.Path(EncryptionFile), []byte(firstKeys))
	if check(t, ensure()); !EncryptionIsRewound(m.root) || !bytes.Equal(must(os.ReadFile(m.root.Path(EncryptionSpare))), kept) {
		t.Error("a copy by hand went unnoticed, or reached the spare")
	}

	check(t, os.RemoveAll(m.root.Path(layout.PKI)))
	if err := restore(); err == nil || !strings.Contains(err.Error(), "has been rotated since") || exists(m.root.Path(EncryptionFile)) {
		t.Fatalf("got %v", err)
	}
	put(t, assetDir+"/tls/encryption.yaml", kept)
	if check(t, restore()); m.hash() != rotated {
		t.Error("an asset directory that is up to date was not used")
	}
}
