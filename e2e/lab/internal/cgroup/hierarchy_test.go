//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for name, c := range map[string]struct {
		mounts, membership string
		want               Group
	}{
		"version 2": {
			"30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			"0::/user.slice/a:b.scope\n",
			Group{{"/sys/fs/cgroup", "", "/sys/fs/cgroup/user.slice/a:b.scope"}},
		},
		"hybrid, with one hierarchy not mounted": {
			"1 0 0:1 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
				"2 0 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
				"3 0 0:3 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n" +
				"4 0 0:4 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
			"3:rdma:/\n2:cpu,cpuacct:/\n1:name=systemd:/a\n0::/a\n",
			Group{
				{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct"},
				{"/sys/fs/cgroup/systemd", "name=systemd", "/sys/fs/cgroup/systemd/a"},
				{"/sys/fs/cgroup/unified", "", "/sys/fs/cgroup/unified/a"},
			},
		},
		"a container that sees a subtree": {
			"1 0 0:1 /docker/x /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n",
			"1:memory:/docker/x/job\n",
			Group{{"/sys/fs/cgroup/memory", "memory", "/sys/fs/cgroup/memory/job"}},
		},
	} {
		if got := parse(c.mounts, c.membership); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, c.want)
		}
	}
}

func TestDelegatingAncestor(t *testing.T) {
	root := t.TempDir()
	enable := func(dir, controllers string) string {
		dir = filepath.Join(root, dir)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(controllers), 0o644); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	own := enable("user.slice/login.scope", "")
	enable("user.slice", "memory pids\n")
	enable("", "cpu memory pids\n")
	if _, err := delegatingAncestor(root, own); err == nil || !strings.Contains(err.Error(), "Delegate=yes") {
		t.Errorf("without cpuset: %v", err)
	}
	for _, dir := range []string{"", "user.slice"} {
		want := enable(dir, "cpuset cpu io memory pids\n")
		if got, err := delegatingAncestor(root, own); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
