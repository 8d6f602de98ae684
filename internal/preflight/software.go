package preflight

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/shell"
)

// packagedPluginDirs are where upstream's, Debian's and Rocky's packages put the CNI plug-ins.
var packagedPluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}

const needsRuntime = "cannot be checked until containerd answers"

func judgeRuntime(f Facts, w Want) Finding {
	r := f.Runtime
	if finding, masked := unmask(r.Unit, host.ContainerdUnit); masked {
		return finding
	}
	switch {
	case errors.Is(r.Err, cri.ErrNoCRI):
		return say(Failure, "containerd runs with its CRI plug-in disabled or broken, or is older than 1.6").fix(
			`sed -i '/^ *disabled_plugins/s/^/#/' /etc/containerd/config.toml`,
			"systemctl restart containerd",
			"# if that does not help: journalctl -u containerd | grep 'failed to load plugin'")
	case r.Name != "" && r.Name != "containerd":
		return say(Failure, "the runtime at %s is %s, and the node image can only be loaded into containerd", w.endpoint(), r.Name).fix(f.Distribution.installContainerd()...)
	case r.Name != "" && !r.Unit.Installed():
		return say(Failure, "containerd runs, but there is no %s to start it at boot", host.ContainerdUnit).fix(f.Distribution.installContainerd()...)
	case r.Name != "" && hidesPins(r.Version):
		return say(Warning, "containerd %s does not report pinned images, so the kubelet may delete those that a boot needs", r.Version).fix(
			"# install containerd 1.7.3 or later")
	case r.Name != "" && !enabled(r.Unit):
		return say(Handled, "containerd %s; start enables it for every boot", r.Version)
	case r.Name != "":
		return say(OK, "containerd %s", r.Version)
	case !r.Unit.Installed():
		return say(Failure, "containerd is not installed").fix(f.Distribution.installContainerd()...)
	case !r.Unit.Running():
		return say(Failure, "the container runtime is down: containerd is %s", r.Unit.Active).fix("systemctl enable --now containerd", "# if it stops again: journalctl -u containerd -n 30")
	}
	return say(Failure, "containerd runs, but not usably at %s: %v", w.endpoint(), r.Err).fix("journalctl -u containerd -n 30")
}

func hidesPins(containerd string) bool {
	parsed, err := version.ParseGeneric(containerd)
	return err == nil && parsed.LessThan(version.MustParseGeneric("1.7.3"))
}

func enabled(unit host.Unit) bool { return unit.FileState == "enabled" || unit.FileState == "static" }

func judgeCtr(f Facts, _ Want) Finding {
	if !f.Runtime.Ctr {
		return say(Failure, "ctr, which loads the node image, is not on the PATH").fix(
			f.Distribution.install("containerd", "containerd.io"),
			`# if it is in /usr/local/bin, which sudo may leave out: sudo env "PATH=$PATH" bootstrap …`)
	}
	return say(OK, "ctr is installed")
}

func judgeCgroupDriver(f Facts, _ Want) Finding {
	switch {
	case f.Runtime.Name == "":
		return say(Warning, needsRuntime)
	case f.Runtime.CgroupDriver == cri.CgroupSystemd:
		return say(OK, "containerd uses the systemd driver, and so will the kubelet")
	case f.Runtime.CgroupDriver == cri.CgroupFS:
		return say(Handled, "containerd uses the cgroupfs driver; start makes the kubelet match it")
	}
	return say(Warning, "containerd does not tell its cgroup driver; the kubelet will use systemd's").fix("# set SystemdCgroup = true in /etc/containerd/config.toml", "systemctl restart containerd")
}

func judgePlugins(f Facts, w Want) Finding {
	dirs := f.Runtime.CNIBinDirs
	switch {
	case w.Provider != "" && len(w.plugins()) == 0:
		return say(OK, "the network provider %s needs none from the host", w.Provider)
	case len(dirs) == 0:
		return say(Warning, needsRuntime)
	}
	missing := slices.DeleteFunc(w.plugins(), func(name string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return slices.Contains(f.CNI.Plugins[dir], name) })
	})
	if len(missing) == 0 {
		return say(OK, "%s are installed", some(w.plugins()))
	}
	var fix []string
	source := ""
	for _, dir := range sortedKeys(f.CNI.Plugins) {
		if !slices.ContainsFunc(missing, func(name string) bool { return !slices.Contains(f.CNI.Plugins[dir], name) }) {
			source = dir
		}
	}
	if source == "" {
		fix = []string{f.Distribution.install("containernetworking-plugins", "containernetworking-plugins")}
		if source = "/usr/lib/cni"; f.Distribution == Rocky {
			source = "/usr/libexec/cni"
		}
	}
	if !slices.Contains(dirs, source) {
		files := make([]string, len(missing))
		for i, name := range missing {
			files[i] = path.Join(source, name)
		}
		fix = append(fix, fmt.Sprintf("mkdir -p %[1]s && ln -sf %[2]s %[1]s/", dirs[0], strings.Join(files, " ")))
	}
	return say(Failure, "containerd looks for CNI plug-ins in %s, which lacks %s", some(dirs), some(missing)).fix(fix...)
}

func judgeCNIConfig(f Facts, w Want) Finding {
	dir, own := path.Split(w.cniConfig())
	switch {
	case w.Provider != "" && !w.bridge() && !w.calico():
		return say(OK, "the network provider %s leaves it to others", w.Provider)
	case f.Runtime.CNIConfDir != "" && path.Clean(f.Runtime.CNIConfDir) != path.Clean(dir):
		return say(Failure, "containerd reads its CNI configuration from %s, and Keelson writes it to %s", f.Runtime.CNIConfDir, dir).fix(
			"# remove conf_dir from /etc/containerd/config.toml", "systemctl restart containerd")
	case f.CNI.Configs == nil:
		return say(Warning, "cannot read %s", dir)
	}
	foreign := slices.DeleteFunc(slices.Sorted(slices.Values(f.CNI.Configs)), func(name string) bool { return name == own })
	if len(foreign) == 0 {
		return say(OK, "no other pod network is configured")
	}
	var fix []string
	for _, name := range foreign {
		fix = append(fix, shell.Quote("mv", dir+name, dir+name+".disabled"))
	}
	// containerd uses the first file by name.
	if foreign[0] < own {
		return say(Failure, "pods would use the network in %s%s instead of the cluster's", dir, foreign[0]).fix(fix...)
	}
	return say(Warning, "pods that start before the cluster's network is ready would use %s%s", dir, foreign[0]).fix(fix...)
}

func judgeKubelet(f Facts, w Want) Finding {
	cluster, err := version.ParseGeneric(w.KubernetesVersion)
	if err != nil {
		return say(Failure, "cannot read the cluster's Kubernetes version %q", w.KubernetesVersion)
	}
	install := f.Distribution.installKubelet(fmt.Sprintf("%d.%d", cluster.Major(), cluster.Minor()))
	if f.Kubelet.Program == "" {
		return say(Failure, "the kubelet is not installed").fix(install...)
	}
	installed, err := version.ParseGeneric(f.Kubelet.Version)
	if err != nil {
		return say(Failure, "%s --version does not work", f.Kubelet.Program).fix(install...)
	}
	switch behind := int(cluster.Minor()) - int(installed.Minor()); {
	case behind < 0:
		return say(Failure, "the kubelet is %s, and may not be newer than the cluster's %s", f.Kubelet.Version, w.KubernetesVersion).fix(install...)
	case behind > 3 || installed.LessThan(version.MajorMinor(1, 34)):
		return say(Failure, "the kubelet is %s, which is too old for Keelson with Kubernetes %s", f.Kubelet.Version, w.KubernetesVersion).fix(install...)
	case behind > 0:
		return say(Warning, "the kubelet is %s, which works but is older than the cluster's %s", f.Kubelet.Version, w.KubernetesVersion).fix(install...)
	}
	return say(OK, "kubelet %s", f.Kubelet.Version)
}

func judgeKubeletUnit(f Facts, _ Want) Finding {
	unit := f.Kubelet.Unit
	if finding, masked := unmask(unit, host.KubeletUnit); masked {
		return finding
	}
	has := func(name string) bool {
		return slices.ContainsFunc(unit.DropIns, func(dropIn string) bool { return path.Base(dropIn) == name })
	}
	switch {
	case !unit.Installed():
		return say(Failure, "there is no %s, which comes with the kubelet's package", host.KubeletUnit).fix(f.Distribution.install("kubelet", "kubelet"))
	case has(path.Base(kubelet.DropInPath)) && enabled(unit):
		return say(OK, "the kubelet starts at boot with Keelson's drop-in")
	case has("10-kubeadm.conf"):
		return say(Handled, "kubeadm's drop-in is installed; start overrides it and leaves it in place")
	}
	return say(Handled, "start configures the kubelet and enables it for every boot")
}
