//go:build linux

// Package firmware is the code that runs inside a host before the host's own:
// it assembles the mounts and becomes process 1, or enters a host that is running.
package firmware

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/e2e/lab/internal/cgroup"
)

// Path is the search path in a host.
const Path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec describes one boot.
type Spec struct {
	Hostname string
	// Scratch is an empty directory to mount things on.
	Scratch string
	// Device holds the directories upper, work and var.
	Device string
	// Layers lie under the root's upper directory, the topmost first.
	Layers []string
	// Shared maps paths in the host to the machine's directories, which appear there read-only.
	Shared  map[string]string
	Cgroups cgroup.Group
	Init    []string
}

// Boot replaces this process with the host's init, and returns only on failure.
// The caller must be process 1 of new namespaces, on a locked thread, and already in the host's cgroups.
func Boot(spec Spec) error {
	unix.Umask(0o022)
	m := &mounter{root: "/"}
	m.do("creating a cgroup namespace", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) })
	// From here on no mount reaches the machine, and all vanish with the host's last process.
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	m.mountRoot(spec)
	m.mountDev()
	m.mountProc()
	m.mountSys(spec.Cgroups)
	m.do("setting the host name", func() error { return unix.Sethostname([]byte(spec.Hostname)) })
	m.do("changing the root", func() error { return pivot(m.root) })
	m.do("dropping capabilities", dropMachineCapabilities)
	m.do("starting "+spec.Init[0], func() error { return unix.Exec(spec.Init[0], spec.Init, []string{"container=lab", Path}) })
	return m.err
}

func (m *mounter) mountRoot(spec Spec) {
	m.mount("tmpfs", spec.Scratch, "tmpfs", 0, "")
	m.root = spec.Scratch
	disk := m.path("disk")
	m.mount(spec.Device, "disk", "ext4", 0, "")
	m.mount("overlay", "root", "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%s/work,index=off", strings.Join(spec.Layers, ":"), disk, disk))
	m.root = m.path("root")
	m.mount(filepath.Join(disk, "var"), "var", "", unix.MS_BIND, "") // containerd's overlays cannot sit on an overlay
	m.mount("tmpfs", "run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	for target, source := range spec.Shared {
		m.bindReadOnly(source, target)
	}
}

func pivot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

// dropMachineCapabilities keeps even a privileged container from the machine's clock and modules.
func dropMachineCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return err
		}
	}
	return nil
}
