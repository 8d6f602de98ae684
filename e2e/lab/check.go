//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/e2e/lab/internal/cgroup"
)

// Check reports every reason why this machine cannot run a lab, each with its remedy. It changes nothing.
func Check() error {
	errs := []error{checkRoot(), checkKernel()}
	for _, need := range []struct{ program, remedy string }{
		{"go", `install Go, and keep it on root's path: sudo env "PATH=$PATH" ...`},
		{"debootstrap", "apt-get install debootstrap debian-archive-keyring, or dnf install debootstrap"},
		{"mkfs.ext4", "apt-get install e2fsprogs, or dnf install e2fsprogs"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			errs = append(errs, fmt.Errorf("%s is not on the PATH\n  %s", need.program, need.remedy))
		}
	}
	// The kernel loads the other modules when they are first used. A host cannot load any.
	for _, need := range []struct{ path, module string }{
		{"/dev/loop-control", "loop"},
		{"/proc/sys/net/bridge", "br_netfilter"},
	} {
		if _, err := os.Stat(need.path); err != nil {
			errs = append(errs, fmt.Errorf("%s is missing\n  load its module: modprobe %s", need.path, need.module))
		}
	}
	_, err := cgroup.Parent()
	return errors.Join(append(errs, err)...)
}

func checkRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root\n  put this before the command: sudo env \"PATH=$PATH\"")
	}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_MKNOD
	if sets[0].Effective&needed != needed {
		return errors.New("root lacks CAP_SYS_ADMIN, CAP_NET_ADMIN or CAP_MKNOD here\n  use a machine, a virtual machine or a privileged container")
	}
	return nil
}

// checkKernel requires a kernel on which no network namespace but the machine's
// own can resize the connection-tracking table, as a privileged kube-proxy would.
func checkKernel() error {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major < 5 || major == 5 && minor < 14 {
		return fmt.Errorf("the lab needs Linux 5.14 or later, and this is %s", release)
	}
	return nil
}
