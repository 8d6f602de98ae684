//go:build linux

package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Child names a group directly below g.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Dir = filepath.Join(child[i].Dir, name)
	}
	return child
}

// Create makes the group. Under version 2 it enables no controller: the host's
// systemd first moves itself to a leaf, and then enables those it needs.
func (g Group) Create() error {
	for _, h := range g {
		if err := os.Mkdir(h.Dir, 0o755); err != nil {
			return err
		}
		if slices.Contains(strings.Split(h.Controllers, ","), "cpuset") {
			if err := inheritCPUs(h.Dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// inheritCPUs fills a version 1 cpuset, which is born empty and admits no process while it is.
func inheritCPUs(dir string) error {
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), value, 0); err != nil {
			return err
		}
	}
	return nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, h := range g {
		if err := os.WriteFile(filepath.Join(h.Dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0); err != nil {
			return err
		}
	}
	return nil
}

// PIDs lists the processes of the group and of all below it.
func (g Group) PIDs() []int {
	var pids []int
	for _, h := range g {
		h.eachFile("cgroup.procs", func(path string) {
			text, _ := os.ReadFile(path) // a group that has vanished has no processes
			for field := range strings.FieldsSeq(string(text)) {
				if pid, err := strconv.Atoi(field); err == nil {
					pids = append(pids, pid)
				}
			}
		})
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// eachFile visits the files of that name in the group and below it. Groups may vanish meanwhile.
func (h Hierarchy) eachFile(name string, visit func(path string)) {
	_ = filepath.WalkDir(h.Dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Name() == name {
			visit(path)
		}
		return nil
	})
}

// Remove deletes the group and all below it, waiting for dying processes to leave.
func (g Group) Remove(ctx context.Context) error {
	for _, h := range g {
		for err := removeTree(h.Dir); err != nil; err = removeTree(h.Dir) {
			if !errors.Is(err, syscall.EBUSY) {
				return err
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("%w: %w", err, ctx.Err())
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	return nil
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if err == nil && entry.IsDir() {
			err = removeTree(filepath.Join(dir, entry.Name()))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(dir)
}
