package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
)

var checks = []struct {
	name  string
	judge func(Facts, Want) Finding
}{
	{"root", judgeRoot},
	{"systemd", judgeSystemd},
	{"kernel", judgeKernel},
	{"modules", judgeModules},
	{"sysctls", judgeSysctls},
	{"cgroups", judgeCgroups},
	{"swap", judgeSwap},
	{"selinux", judgeSELinux},
	{"disk", judgeDisks},
	{"runtime", judgeRuntime},
	{"ctr", judgeCtr},
	{"cgroup-driver", judgeCgroupDriver},
	{"cni-plugins", judgePlugins},
	{"cni-config", judgeCNIConfig},
	{"kubelet", judgeKubelet},
	{"kubelet-unit", judgeKubeletUnit},
	{"leftovers", judgeLeftovers},
	{"ports", judgePorts},
	{"routes", judgeRoutes},
	{"families", judgeFamilies},
	{"resolver", judgeResolver},
	{"firewall", judgeFirewall},
	{"proxy", judgeProxy},
}

// Judge returns one finding for each check. A fact that is unknown never passes.
func Judge(f Facts, w Want) []Finding {
	findings := make([]Finding, len(checks))
	for i, check := range checks {
		findings[i] = check.judge(f, w)
		findings[i].Check = check.name
	}
	return findings
}

func judgeRoot(f Facts, _ Want) Finding {
	if !f.Root {
		return say(Failure, "this command is not running as root, and cannot see or change all that it must").fix("# run it again with sudo")
	}
	return say(OK, "running as root")
}

func judgeSystemd(f Facts, _ Want) Finding {
	if !f.Systemd {
		return say(Failure, "systemd does not answer, and it is what starts the kubelet at boot").fix("# use a machine that boots with systemd, not a container")
	}
	if !f.SystemBus {
		return say(Warning, "there is no system bus at %s; it is needed to give checkpoints their share of the processor, to change the kubelet:, images: or httpProxy: settings, by eject, and to shut down a master that returns after a recovery", layout.SystemBus).fix(
			f.Distribution.install("dbus", "dbus"), "systemctl start dbus")
	}
	return say(OK, "systemd manages this host")
}

func judgeSwap(f Facts, _ Want) Finding {
	switch f.Swap {
	case No:
		return say(OK, "swap is off")
	case Yes:
		return say(Handled, "swap is on; start lets the kubelet run with it, and keeps pods out of it")
	}
	return say(Handled, "cannot tell whether swap is on; start lets the kubelet run either way")
}

func judgeSELinux(f Facts, _ Want) Finding {
	permissive := []string{"setenforce 0", "sed -i 's/^SELINUX=enforcing$/SELINUX=permissive/' /etc/selinux/config"}
	switch {
	case f.SELinux == No:
		return say(OK, "SELinux is not enforcing")
	case f.SELinux == Unknown:
		return say(Warning, "cannot tell whether SELinux is enforcing").fix("getenforce")
	case f.Runtime.SELinux:
		return say(Failure, "SELinux is enforcing and containerd confines containers, which would keep the control plane from its files on the host").fix(permissive...)
	}
	return say(Warning, "SELinux is enforcing, and Keelson ships no policy for it").fix(permissive...)
}

// diskPaths are the directories that a node fills.
var diskPaths = []string{layout.Kubernetes, "/var/lib/containerd", layout.EtcdData, layout.Lib, layout.KubeletDir}

func judgeDisks(f Facts, w Want) Finding {
	// A first start unpacks images and gives etcd its first log files. A later one only has to finish.
	need := uint64(500 << 20)
	if w.Claimed {
		need = 64 << 20
	}
	result := say(OK, "there is room for images and etcd")
	for _, path := range diskPaths {
		disk, known := f.Disks[path]
		look := "df -h " + parentOf(path) + "   # then free some space, or grow the disk"
		switch {
		case !known:
			result = say(Warning, "cannot measure the disk of %s", path)
		case disk.ReadOnly:
			return say(Failure, "%s is on a read-only file system", path).fix("mount -o remount,rw $(findmnt -no TARGET -T " + parentOf(path) + ")")
		case disk.Free < need:
			return say(Failure, "the disk of %s is full: it has %d MiB free, and start needs %d MiB", path, disk.Free>>20, need>>20).fix(look)
		case disk.Inodes > 0 && disk.FreeInodes < 2000:
			return say(Failure, "the disk of %s is full: it has room for %d more files", path, disk.FreeInodes).fix("df -i " + parentOf(path) + "   # then delete some files")
		case disk.Free < disk.Size/100*15:
			result = say(Warning, "the disk of %s has less than 15%% free, at which the kubelet begins to evict pods", path).fix(look)
		}
	}
	return result
}

// parentOf returns a directory that exists before the first start.
func parentOf(path string) string { return path[:strings.LastIndex(path, "/")] }

func judgeLeftovers(f Facts, w Want) Finding {
	if w.Claimed {
		return say(OK, "this host already belongs to this cluster")
	}
	if f.Leftovers == nil {
		return say(Warning, "cannot look for the files of another cluster")
	}
	found := slices.Clone(f.Leftovers)
	if f.Network != nil {
		for _, name := range f.Network.Interfaces {
			// Either would keep the address range of the cluster that made it.
			if w.bridge() && name == "cni0" || w.flannel() && strings.HasPrefix(name, "flannel") {
				found = append(found, "the interface "+name)
			}
		}
	}
	if len(found) > 0 {
		return say(Failure, "another cluster has left %s", some(found)).fix("bootstrap reset   # deletes that cluster's data: first move away what you want to keep")
	}
	return say(OK, "no other cluster has left files here")
}

// some joins a list, and cuts a long one short.
func some(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func unmask(unit host.Unit, name string) (Finding, bool) {
	return say(Failure, "%s is masked", name).fix("systemctl unmask " + name), unit.Load == "masked"
}
