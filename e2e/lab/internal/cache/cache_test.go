//go:build linux

package cache

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestAPartIsBuiltOnceForEachInput(t *testing.T) {
	c := Cache{Dir: t.TempDir(), Progress: io.Discard}
	var builds atomic.Int32
	var group sync.WaitGroup
	for _, input := range []string{"a", "b", "a", "b", "a", "a"} {
		group.Go(func() {
			dir, err := c.Get(t.Context(), Part{Name: "part", Inputs: []string{input}, Build: func(dir string) error {
				builds.Add(1)
				return os.WriteFile(filepath.Join(dir, input), nil, 0o644)
			}})
			if err != nil || !exists(filepath.Join(dir, input)) {
				t.Errorf("%s: got %q, %v", input, dir, err)
			}
		})
	}
	group.Wait()
	if builds.Load() != 2 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestAnUnfinishedBuildIsNeverUsed(t *testing.T) {
	c := Cache{Dir: t.TempDir(), Progress: io.Discard}
	broken := errors.New("broken")
	if _, err := c.Get(t.Context(), Part{Name: "part", Build: func(string) error { return broken }}); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	if err := os.MkdirAll(filepath.Join(c.Dir, ".part.partial", "from-a-killed-build"), 0o755); err != nil {
		t.Fatal(err)
	}
	dir, err := c.Get(t.Context(), Part{Name: "part", Build: func(dir string) error { return os.Mkdir(filepath.Join(dir, "whole"), 0o755) }})
	if entries, _ := os.ReadDir(dir); err != nil || len(entries) != 1 || entries[0].Name() != "whole" {
		t.Errorf("got %v, %v", entries, err)
	}
}
