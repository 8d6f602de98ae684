package durable

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	return info
}

func wantFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	data, err := os.ReadFile(path)
	if got := stat(t, path).Mode(); err != nil || string(data) != content || got != mode {
		t.Errorf("%s holds %q with mode %v (%v), want %q with %v", path, data, got, err, content, mode)
	}
}

func TestModesDoNotDependOnTheUmask(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o077))
	check(t, MkdirAll(filepath.Join(dir, "a/b"), 0o750))
	check(t, WriteFile(filepath.Join(dir, "a/b/c/file"), []byte("x"), 0o644))
	wantFile(t, filepath.Join(dir, "a/b/c/file"), "x", 0o644)
	for name, want := range map[string]fs.FileMode{"a": 0o755, "a/b": 0o750, "a/b/c": 0o755} {
		if got := stat(t, filepath.Join(dir, name)).Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
}

func TestOnlyADifferenceIsWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	check(t, WriteFile(path, []byte("old"), 0o600))
	first := stat(t, path)
	check(t, WriteFile(path, []byte("old"), 0o600))
	if !os.SameFile(first, stat(t, path)) {
		t.Error("the same content was written again")
	}
	check(t, WriteFile(path, []byte("new"), 0o600))
	wantFile(t, path, "new", 0o600)
	check(t, WriteFile(path, []byte("new"), 0o400))
	wantFile(t, path, "new", 0o400)
	if Holds(path, []byte("new"), 0o400, Owner{UID: os.Getuid() + 1, GID: -1}) {
		t.Error("Holds ignores the owner")
	}
}

func TestAReaderSeesWholeFilesAndNoStrangers(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "pod.yaml")
	contents := []string{strings.Repeat("a", 1<<16), strings.Repeat("b", 1<<15)}
	check(t, WriteFile(path, []byte(contents[0]), 0o600))
	var writer sync.WaitGroup
	defer writer.Wait()
	done := make(chan struct{})
	writer.Go(func() {
		defer close(done)
		for i := range 20 {
			if err := WriteFile(path, []byte(contents[i%2]), 0o600); err != nil {
				t.Error(err)
			}
		}
	})
	for {
		if data, err := os.ReadFile(path); string(data) != contents[0] && string(data) != contents[1] {
			t.Fatalf("read %d bytes: %v", len(data), err)
		}
		if visible, _ := filepath.Glob(filepath.Join(dir, "[^.]*")); len(visible) > 1 {
			t.Fatalf("the kubelet would read %v", visible)
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "taken")
	check(t, MkdirAll(path, 0o755))
	if err := WriteFile(path, nil, 0o600); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("writing over a directory: %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestTheLongestKeyOfASecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("k", 253))
	check(t, WriteFile(path, []byte("x"), 0o600))
	wantFile(t, path, "x", 0o600)
}

func TestLinksAreReplacedAndNeverFollowed(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "sub/link")
	check(t, WriteFile(target, []byte("kept"), 0o600))
	check(t, Symlink("elsewhere", link))
	check(t, Symlink(target, link))
	if got, _ := os.Readlink(link); got != target {
		t.Errorf("the link leads to %q", got)
	}
	check(t, WriteFile(link, []byte("new"), 0o600))
	wantFile(t, link, "new", 0o600)
	check(t, Symlink(target, link))
	for range 2 {
		check(t, Remove(filepath.Dir(link)))
	}
	if _, err := os.Lstat(filepath.Dir(link)); err == nil {
		t.Error("Remove left the directory")
	}
	wantFile(t, target, "kept", 0o600)
}
