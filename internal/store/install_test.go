package store

import (
	"os"
	"slices"
	"testing"

	"keelson.dev/keelson/internal/layout"
)

func TestInstallFollowsAChangingVolume(t *testing.T) {
	const login = "checkpoint-secrets/shop/web/login/"
	s := newStore(t)
	must(t, s.Install(web("a", "b"), false))
	expectFiles(t, s, login+"a", login+"b", "inactive-manifests/shop_web.yaml")
	must(t, s.Install(web("a/b/c"), true))
	expectFiles(t, s, login+"a/b/c", "manifests/shop_web.yaml")
	must(t, s.Install(web("a"), false))
	expectFiles(t, s, login+"a", "inactive-manifests/shop_web.yaml")

	for path, want := range map[string]os.FileMode{layout.CheckpointSecrets: 0o700, loginDir: 0o755, loginDir + "/a": 0o440} {
		if info, err := os.Stat(s.Root.Path(path)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %o", path, info, err, want)
		}
	}
}

func TestDamageIsFoundAndMended(t *testing.T) {
	s, c := newStore(t), web("a", "b", "whole")
	must(t, s.Install(c, true))
	manifest, a, b := s.ManifestPath(KeyOf(c), true), s.Root.Path(loginDir, "a"), s.Root.Path(loginDir, "b")
	before, err := os.Stat(s.Root.Path(loginDir, "whole"))
	must(t, err, os.Truncate(manifest, 0), os.Remove(a), os.Chmod(b, 0o666))
	if got := s.Damaged(c, true); !slices.Equal(got, []string{manifest, a, b}) {
		t.Fatalf("damaged: %v", got)
	}
	must(t, s.Install(c, true))
	after, err := os.Stat(s.Root.Path(loginDir, "whole"))
	if damaged := s.Damaged(c, true); err != nil || len(damaged) > 0 || !os.SameFile(before, after) {
		t.Fatalf("still damaged: %v; the whole file was rewritten: %v; %v", damaged, !os.SameFile(before, after), err)
	}
}

func TestEmptyVolumeNeedsItsDirectory(t *testing.T) {
	s, c := newStore(t), web()
	must(t, s.Install(c, true), os.Remove(s.Root.Path(loginDir)))
	if got := s.Damaged(c, true); len(got) != 1 {
		t.Fatalf("damaged: %v", got)
	}
}
