//go:build linux

package upstream

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// hostFiles holds the units and configuration of a blank host.
//
//go:embed host
var hostFiles embed.FS

var enabledUnits = []string{"containerd.service", "kubelet.service"}

// maskedUnits would act on the machine's kernel, need a terminal, or wake up in the middle of a measurement.
var maskedUnits = []string{
	"apt-daily-upgrade.timer", "apt-daily.timer", "console-getty.service", "dev-hugepages.mount",
	"dpkg-db-backup.timer", "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer", "getty.target",
	"kmod-static-nodes.service", "modprobe@.service", "proc-sys-fs-binfmt_misc.automount",
	"proc-sys-fs-binfmt_misc.mount", "sys-fs-fuse-connections.mount", "sys-kernel-config.mount",
	"sys-kernel-debug.mount", "sys-kernel-tracing.mount", "systemd-binfmt.service", "systemd-firstboot.service",
	"systemd-journald-audit.socket", "systemd-modules-load.service",
	"systemd-pstore.service", "systemd-random-seed.service", "systemd-remount-fs.service",
}

// packages builds the layer that containerd's and Kubernetes' packages would add to Debian.
func packages(p parts) cache.Part {
	return cache.Part{
		Name:   "packages",
		Inputs: append(p.keys(), fmt.Sprint(enabledUnits, maskedUnits), describe(hostFiles)),
		Build: func(dir string) error {
			files, err := fs.Sub(hostFiles, "host")
			if err != nil {
				return err
			}
			if err := os.CopyFS(dir, files); err != nil {
				return err
			}
			if err := installPrograms(dir, p); err != nil {
				return err
			}
			return installUnits(dir)
		},
	}
}

func installPrograms(root string, p parts) error {
	plugins, err := os.ReadDir(filepath.Join(p.debian, "usr/lib/cni"))
	if err != nil {
		return err
	}
	sources := map[string]string{"usr/bin/etcdctl": filepath.Join(p.etcd, "etcdctl")}
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		sources["usr/bin/"+name] = filepath.Join(p.containerd, name)
	}
	for _, name := range []string{"kubeadm", "kubectl", "kubelet"} {
		sources["usr/bin/"+name] = filepath.Join(p.kubernetes, name)
	}
	for _, plugin := range plugins {
		sources["opt/cni/bin/"+plugin.Name()] = filepath.Join(p.debian, "usr/lib/cni", plugin.Name())
	}
	return linkAll(os.Link, root, sources)
}

func installUnits(root string) error {
	targets := map[string]string{}
	for _, unit := range enabledUnits {
		targets["etc/systemd/system/multi-user.target.wants/"+unit] = "/usr/lib/systemd/system/" + unit
	}
	for _, unit := range maskedUnits {
		targets["etc/systemd/system/"+unit] = "/dev/null"
	}
	return linkAll(os.Symlink, root, targets)
}

func linkAll(link func(target, name string) error, root string, targets map[string]string) error {
	for name, target := range targets {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := link(target, name); err != nil {
			return err
		}
	}
	return nil
}

// describe returns every name and byte of an embedded tree, which cannot fail to be read.
func describe(files embed.FS) (all string) {
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := files.ReadFile(name)
		all += fmt.Sprintf("%q %q\n", name, data)
		return nil
	})
	return all
}
