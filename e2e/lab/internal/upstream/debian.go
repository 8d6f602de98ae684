//go:build linux

package upstream

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

const debianSuite = "bookworm"

var debianPackages = []string{
	"busybox-static", "ca-certificates", "conntrack", "containernetworking-plugins", "curl", "dbus",
	"iproute2", "iptables", "kmod", "nftables", "procps", "runc", "systemd", "systemd-sysv",
	// For the scenarios that ask for them. debootstrap does not follow cloud-init's virtual dependency on the last.
	"bind9", "bind9-dnsutils", "haproxy", "ipset", "openssh-client", "openssh-server", "sudo", "cloud-init", "python3-cffi-backend",
}

// debianServers are the links by which packages enable their servers. A blank host starts none of them.
var debianServers = []string{
	"etc/systemd/system/multi-user.target.wants/haproxy.service",
	"etc/systemd/system/multi-user.target.wants/named.service",
	"etc/systemd/system/multi-user.target.wants/ssh.service",
	"etc/systemd/system/sshd.service", // the alias by which cloud-init would start it
}

// debianHostKeys are made as openssh-server is installed, and would be the same on every host.
const debianHostKeys = "etc/ssh/ssh_host_*"

// debianLeftovers is what debootstrap downloads, or copies from the machine.
var debianLeftovers = []string{
	"var/cache/apt/archives", "var/lib/apt/lists", "etc/hostname", "etc/resolv.conf", "etc/machine-id", "var/lib/dbus/machine-id",
}

func debian(ctx context.Context) cache.Part {
	return cache.Part{
		Name:   "debian",
		Inputs: slices.Concat([]string{debianSuite, runtime.GOARCH}, debianPackages, debianServers),
		Build: func(dir string) error {
			if err := debootstrap(ctx, dir, debianPackages); err != nil {
				return err
			}
			keys, err := fs.Glob(os.DirFS(dir), debianHostKeys)
			if err != nil {
				return err
			}
			for _, name := range slices.Concat(debianLeftovers, debianServers, keys) {
				if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// DebianArchives returns the .deb files of packages that no host has, with all that they depend on.
func DebianArchives(ctx context.Context, c cache.Cache, packages []string) ([]string, error) {
	dir, err := c.Get(ctx, cache.Part{
		Name:   "debian-archives",
		Inputs: slices.Concat([]string{debianSuite, runtime.GOARCH}, packages),
		Build:  func(dir string) error { return debootstrap(ctx, dir, packages, "--download-only") },
	})
	if err != nil {
		return nil, err
	}
	return filepath.Glob(filepath.Join(dir, "var/cache/apt/archives/*.deb"))
}

func debootstrap(ctx context.Context, dir string, packages []string, flags ...string) error {
	cmd := exec.CommandContext(ctx, "debootstrap", append(flags, "--variant=minbase", "--include="+strings.Join(packages, ","), debianSuite, dir)...)
	// In namespaces of its own, debootstrap's mounts and children end with it, however it ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	return run(cmd)
}
