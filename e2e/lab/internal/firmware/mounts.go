//go:build linux

package firmware

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/e2e/lab/internal/cgroup"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// mounter works below root, and does nothing after its first error.
type mounter struct {
	root string
	err  error
}

func (m *mounter) path(name string) string { return filepath.Join(m.root, name) }

func (m *mounter) do(what string, f func() error) {
	if m.err != nil {
		return
	}
	if err := f(); err != nil {
		m.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (m *mounter) mount(source, target, kind string, flags uintptr, options string) {
	m.do("mounting "+target, func() error {
		if _, err := os.Lstat(m.path(target)); err != nil {
			if err := os.MkdirAll(m.path(target), 0o755); err != nil {
				return err
			}
		}
		return unix.Mount(source, m.path(target), kind, flags, options)
	})
}

func (m *mounter) bindReadOnly(source, target string) {
	m.mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	m.mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

func (m *mounter) symlink(target, name string) {
	m.do("linking "+name, func() error { return os.Symlink(target, m.path(name)) })
}

func (m *mounter) mountDev() {
	m.mount("tmpfs", "dev", "tmpfs", unix.MS_NOSUID, "mode=755")
	for name, device := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7),
		"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0),
	} {
		path := m.path("dev/" + name)
		m.do("creating "+path, func() error { return unix.Mknod(path, unix.S_IFCHR, int(device)) })
		m.do("opening up "+path, func() error { return os.Chmod(path, 0o666) })
	}
	m.mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5")
	m.symlink("pts/ptmx", "dev/ptmx")
	m.symlink("null", "dev/kmsg")
}

// standIns cover machine-wide files whose content the kubelet insists on, and would otherwise set.
var standIns = map[string]string{
	"sys/vm/overcommit_memory":      "1\n",
	"sys/vm/panic_on_oom":           "0\n",
	"sys/kernel/panic":              "10\n",
	"sys/kernel/panic_on_oops":      "1\n",
	"sys/kernel/keys/root_maxkeys":  "1000000\n",
	"sys/kernel/keys/root_maxbytes": "25000000\n",
	"swaps":                         "Filename\tType\tSize\tUsed\tPriority\n",
}

// mountProc leaves writable only the settings of the host's own network namespace.
func (m *mounter) mountProc() {
	m.mount("proc", "proc", "proc", inert, "")
	m.mount(m.path("proc/sys/net"), "proc/sys/net", "", unix.MS_BIND, "")
	m.bindReadOnly(m.path("proc/sys"), "proc/sys")
	for name, content := range standIns {
		m.standIn(name, content)
	}
	m.standIn("sysrq-trigger", "")
	var bootID []byte
	m.do("making a boot ID", func() (err error) {
		bootID, err = os.ReadFile(m.path("proc/sys/kernel/random/uuid"))
		return err
	})
	m.standIn("sys/kernel/random/boot_id", string(bootID))
}

func (m *mounter) standIn(name, content string) {
	if _, err := os.Stat(m.path("proc/" + name)); err != nil {
		return // this kernel was built without it
	}
	file := m.path("run/.lab-" + filepath.Base(name))
	m.do("writing "+file, func() error { return os.WriteFile(file, []byte(content), 0o444) })
	m.mount(file, "proc/"+name, "", unix.MS_BIND, "")
}

// mountSys mounts the machine's hierarchies, of which the cgroup namespace shows only the host's part.
func (m *mounter) mountSys(group cgroup.Group) {
	m.mount("sysfs", "sys", "sysfs", inert|unix.MS_RDONLY, "")
	if len(group) == 1 && group[0].Mount == cgroup.Root {
		m.mount("cgroup2", cgroup.Root, "cgroup2", inert, "")
		return
	}
	m.mount("tmpfs", cgroup.Root, "tmpfs", inert, "mode=755")
	for _, h := range group {
		switch {
		case h.Controllers == "":
			m.mount("cgroup2", h.Mount, "cgroup2", inert, "")
		case strings.HasPrefix(h.Controllers, "name="):
			m.mount("cgroup", h.Mount, "cgroup", inert, "none,"+h.Controllers)
		default:
			m.mount("cgroup", h.Mount, "cgroup", inert, h.Controllers)
			for controller := range strings.SplitSeq(h.Controllers, ",") {
				if controller != filepath.Base(h.Mount) {
					m.symlink(filepath.Base(h.Mount), filepath.Join(cgroup.Root, controller))
				}
			}
		}
	}
	// Read-only, or systemd would mount further hierarchies, and those are machine-wide.
	m.mount("", cgroup.Root, "", inert|unix.MS_REMOUNT|unix.MS_RDONLY, "mode=755")
}
