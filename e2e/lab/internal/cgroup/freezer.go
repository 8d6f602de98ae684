//go:build linux

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// freezer is the file by which a hierarchy stops its processes, and what to write there.
type freezer struct {
	Hierarchy
	file, frozen, thawed string
}

func (g Group) freezer() (freezer, error) {
	if i := slices.IndexFunc(g, func(h Hierarchy) bool { return slices.Contains(strings.Split(h.Controllers, ","), "freezer") }); i >= 0 {
		return freezer{g[i], "freezer.state", "FROZEN", "THAWED"}, nil
	}
	if i := slices.IndexFunc(g, func(h Hierarchy) bool { return h.Controllers == "" }); i >= 0 {
		return freezer{g[i], "cgroup.freeze", "1", "0"}, nil
	}
	return freezer{}, errors.New("no control group hierarchy can freeze processes")
}

// Freeze stops the group and all below it. A system call that is under way goes on, but its caller does not.
func (g Group) Freeze() error {
	f, err := g.freezer()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(f.Dir, f.file), []byte(f.frozen), 0)
}

// Thaw unfreezes the group and all below it. Under version 1 not even SIGKILL ends a frozen process.
func (g Group) Thaw() {
	if f, err := g.freezer(); err == nil {
		f.eachFile(f.file, func(path string) { _ = os.WriteFile(path, []byte(f.thawed), 0) }) // a group that has vanished needs no thawing
	}
}
