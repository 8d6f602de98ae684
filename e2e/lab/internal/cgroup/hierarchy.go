//go:build linux

// Package cgroup gives each host a control group in every hierarchy, under cgroup v1 or v2.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Root is where hierarchies are mounted.
const Root = "/sys/fs/cgroup"

// Hierarchy is one mounted cgroup tree.
type Hierarchy struct {
	Mount string `json:"mount"`
	// Controllers is as in /proc/PID/cgroup: "cpu,cpuacct", "name=systemd", or empty for version 2.
	Controllers string `json:"controllers"`
	// Dir is one group's directory.
	Dir string `json:"dir"`
}

// Group is a place in every hierarchy.
type Group []Hierarchy

// Of returns the group of a process.
func Of(pid int) (Group, error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return nil, err
	}
	group := parse(string(mounts), string(membership))
	if len(group) == 0 {
		return nil, errors.New("no control groups are mounted under " + Root)
	}
	return group, nil
}

func parse(mountinfo, membership string) Group {
	var group Group
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, path := fields[1], fields[2]
		root, mount, found := findMount(mountinfo, controllers)
		// In a container, a mount may show only a subtree.
		if below, err := filepath.Rel(root, path); found && err == nil && filepath.IsLocal(below) {
			group = append(group, Hierarchy{Mount: mount, Controllers: controllers, Dir: filepath.Join(mount, below)})
		}
	}
	return group
}

func findMount(mountinfo, controllers string) (root, mount string, found bool) {
	first, _, _ := strings.Cut(controllers, ",")
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(kind) < 3 || place[4] != Root && filepath.Dir(place[4]) != Root {
			continue
		}
		v1 := kind[0] == "cgroup" && slices.Contains(strings.Split(kind[2], ","), first)
		if v1 || kind[0] == "cgroup2" && controllers == "" {
			return place[3], place[4], true
		}
	}
	return "", "", false
}

// Parent returns the group under which this process may create hosts' groups.
//
// Under version 1 that is its own. Under version 2 a group with processes cannot
// hand controllers to its children, so it is the nearest ancestor that already does.
func Parent() (Group, error) {
	group, err := Of(os.Getpid())
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(group, func(h Hierarchy) bool { return h.Mount == Root && h.Controllers == "" }); i >= 0 {
		h := group[i]
		h.Dir, err = delegatingAncestor(h.Mount, h.Dir)
		return Group{h}, err
	}
	return group, nil
}

// kubeletControllers are those without which the kubelet refuses to start.
var kubeletControllers = []string{"cpu", "cpuset", "memory", "pids"}

func delegatingAncestor(mount, dir string) (string, error) {
	for ; ; dir = filepath.Dir(dir) {
		enabled, err := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		if err != nil {
			return "", err
		}
		lacks := func(controller string) bool { return !slices.Contains(strings.Fields(string(enabled)), controller) }
		if !slices.ContainsFunc(kubeletControllers, lacks) {
			return dir, nil
		}
		if dir == mount {
			return "", fmt.Errorf("no control group above this process hands down the controllers %s\n"+
				"  with systemd, put this before the command: systemd-run --scope -p Delegate=yes\n"+
				"  without it: echo +%s > %s/cgroup.subtree_control",
				strings.Join(kubeletControllers, ", "), strings.Join(kubeletControllers, " +"), mount)
		}
	}
}
