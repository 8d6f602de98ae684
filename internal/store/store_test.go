package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

const loginDir = layout.CheckpointSecrets + "/shop/web/login"

func newStore(t *testing.T) Store { return Store{Root: layout.Root(t.TempDir())} }

func web(paths ...string) checkpoint.Checkpoint {
	volume := checkpoint.Volume{Dir: loginDir}
	for _, path := range paths {
		volume.Files = append(volume.Files, checkpoint.File{Path: path, Data: []byte(path), Mode: 0o440, GID: 2000})
	}
	return checkpoint.Checkpoint{Namespace: "shop", Name: "web", Manifest: []byte("metadata: {name: web} # <&>"), Volumes: []checkpoint.Volume{volume}}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// expectFiles takes paths below /etc/kubernetes, or whole ones for files elsewhere.
func expectFiles(t *testing.T, s Store, want ...string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(s.Root.Path()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, strings.TrimPrefix("/"+path, layout.Kubernetes+"/"))
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("files are %q, want %q", got, want)
	}
}

func TestRecordIsWholeOrAnError(t *testing.T) {
	s, c := newStore(t), web("password")
	must(t, s.Save(c))
	if got, err := s.Load(KeyOf(c)); err != nil || !reflect.DeepEqual(got, c) {
		t.Fatalf("loaded %+v, %v", got, err)
	}
	path := s.recordPath(KeyOf(c))
	whole, err := os.ReadFile(path)
	must(t, err)
	for _, damaged := range []string{"", "{}", string(whole[:len(whole)/2]), strings.Replace(string(whole), "shop", "ship", 1), strings.Replace(string(whole), `"version":1`, `"version":2`, 1)} {
		must(t, os.WriteFile(path, []byte(damaged), 0o600))
		if _, err := s.Load(KeyOf(c)); err == nil {
			t.Errorf("loaded %q", damaged)
		}
	}
	must(t, s.Install(c, true))
	if s.Pod(KeyOf(c)) == nil {
		t.Error("the manifest did not stand in for the damaged record")
	}
}

func TestRemoveLeavesNoSecret(t *testing.T) {
	s, c := newStore(t), web("password")
	must(t, s.Save(c), s.Install(c, true))
	for _, dir := range []string{layout.Manifests + "/.shop_web.yaml", layout.Records + "/.shop_web.json"} {
		must(t, os.WriteFile(s.Root.Path(dir+".12345"), nil, 0o600))
	}
	if keys, err := s.List(); err != nil || !slices.Equal(keys, []Key{KeyOf(c)}) {
		t.Fatalf("listed %v, %v", keys, err)
	}
	must(t, s.Remove(KeyOf(c)), s.Remove(KeyOf(c)))
	expectFiles(t, s)
}

func TestFollowKeepsWhatTheLedgerNames(t *testing.T) {
	const stale, retired, proven = "000000000a", "000000000b", "000000000c"
	s := newStore(t)
	for _, revision := range []string{stale, retired, proven} {
		key := BootPathKey(component.Etcd, revision)
		c := checkpoint.Checkpoint{Namespace: key.Namespace, Name: key.Name}
		must(t, s.Save(c), s.Install(c, true))
	}
	must(t, s.Save(web()))
	if err := s.Follow(component.Etcd, baton.Ledger{Proven: "00000000ff"}); err == nil {
		t.Fatal("followed a ledger whose proven checkpoint is missing")
	}
	if manifests, _ := filepath.Glob(s.Root.Path(layout.Manifests, "*")); len(manifests) != 3 {
		t.Fatalf("with no proven checkpoint in place, only %v are left", manifests)
	}
	must(t, s.Follow(component.Etcd, baton.Ledger{Proven: proven, Retired: retired}))
	const prefix = "/kube-system_etcd-checkpoint-"
	expectFiles(t, s, "inactive-manifests"+prefix+retired+".yaml", "manifests"+prefix+proven+".yaml",
		layout.Records+prefix+retired+".json", layout.Records+prefix+proven+".json", layout.Records+"/shop_web.json")
}
