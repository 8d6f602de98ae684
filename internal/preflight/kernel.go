package preflight

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// The files that make the kernel's settings last. The second sorts after 99-sysctl.conf, which is /etc/sysctl.conf.
const (
	ModulesFile = "/etc/modules-load.d/keelson.conf"
	SysctlFile  = "/etc/sysctl.d/99-zz-keelson.conf"
)

const fileHeader = "# Written by Keelson. bootstrap reset removes it.\n"

const ipv6Forwarding = "net/ipv6/conf/all/forwarding"

func judgeKernel(f Facts, _ Want) Finding {
	kernel, err := version.ParseGeneric(f.Kernel)
	switch {
	case err != nil:
		return say(Warning, "cannot tell the kernel's version from %q; kube-proxy needs 5.13 or later", f.Kernel)
	case kernel.LessThan(version.MajorMinor(5, 13)):
		return say(Failure, "the kernel is %s, and kube-proxy's nftables mode needs 5.13 or later", f.Kernel).fix(f.Distribution.newerKernel())
	}
	return say(OK, "Linux %s", f.Kernel)
}

func judgeCgroups(f Facts, _ Want) Finding {
	switch f.Cgroup {
	case 2:
		return say(OK, "cgroup v2")
	case 1:
		return say(Warning, "this host uses cgroup v1, which Kubernetes is dropping; start tells the kubelet to accept it").fix(f.Distribution.cgroupV2())
	}
	return say(Failure, "no cgroups are mounted at /sys/fs/cgroup").fix(f.Distribution.cgroupV2())
}

func judgeModules(f Facts, w Want) Finding {
	var missing, unknown, load []string
	for _, name := range w.modules() {
		switch module := f.Modules[name]; {
		case module.Active == Yes:
		case module.Loadable:
			load = append(load, name)
		case module.Active == No:
			missing = append(missing, name)
		default:
			unknown = append(unknown, name)
		}
	}
	switch {
	case len(missing) > 0:
		return say(Failure, "the running kernel lacks %s", some(missing)).fix(f.Distribution.installModules())
	case len(load) > 0 && !f.Modprobe:
		return say(Failure, "there is no modprobe to load %s with", some(load)).fix(f.Distribution.install("kmod", "kmod"))
	case len(unknown) > 0:
		return say(Warning, "cannot tell whether the kernel has %s", some(unknown)).fix("modprobe -a " + strings.Join(unknown, " "))
	case len(load) > 0:
		return say(Handled, "start loads %s, now and at every boot", some(load))
	case f.ModulesFile != modulesFile(f, w):
		return say(Handled, "start makes the modules load at every boot")
	}
	return say(OK, "the kernel has %s", some(w.modules()))
}

// modulesFile lists only modules that have a file: an unknown name would make systemd-modules-load fail.
func modulesFile(f Facts, w Want) string {
	text := fileHeader
	for _, name := range w.modules() {
		if f.Modules[name].Loadable {
			text += name + "\n"
		}
	}
	return text
}

// sysctl is a path under /proc/sys and its value. Paths, unlike dotted names, allow an interface such as eth0.7.
type sysctl struct{ path, value string }

func (s sysctl) name() string { return strings.ReplaceAll(s.path, "/", ".") }

// sysctls returns the settings that the node needs, in the order in which to make them.
func sysctls(f Facts, w Want) []sysctl {
	var wanted []sysctl
	if w.ipv4() {
		wanted = append(wanted, sysctl{"net/ipv4/ip_forward", "1"}, sysctl{"net/bridge/bridge-nf-call-iptables", "1"})
	}
	if w.ipv6() {
		// A host that forwards ignores routers unless told otherwise, and would lose its default route.
		for _, path := range acceptRAPaths(f) {
			if value := f.Sysctls[path]; value == "1" || value == "2" {
				wanted = append(wanted, sysctl{path, "2"})
			}
		}
		wanted = append(wanted, sysctl{ipv6Forwarding, "1"}, sysctl{"net/bridge/bridge-nf-call-ip6tables", "1"})
	}
	return wanted
}

func acceptRAPaths(f Facts) []string {
	if f.Network == nil {
		return nil
	}
	var paths []string
	for _, route := range f.Network.Routes {
		if route.Advertised && route.Interface != "" {
			paths = append(paths, "net/ipv6/conf/"+route.Interface+"/accept_ra")
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func sysctlFile(f Facts, w Want) string {
	text := fileHeader
	for _, s := range sysctls(f, w) {
		key := s.name()
		if strings.Contains(s.path, ".") {
			key = s.path
		}
		text += fmt.Sprintf("%s = %s\n", key, s.value)
	}
	return text
}

func judgeSysctls(f Facts, w Want) Finding {
	if f.Sysctls == nil {
		return say(Warning, "cannot read the kernel's settings")
	}
	if w.ipv6() && f.Sysctls[ipv6Forwarding] == "" {
		return say(Failure, "the cluster uses IPv6, which this kernel has switched off").fix("# remove ipv6.disable=1 from the kernel's command line, and reboot")
	}
	var change []string
	for _, s := range sysctls(f, w) {
		if f.Sysctls[s.path] != s.value {
			change = append(change, s.name()+"="+s.value)
		}
	}
	switch {
	case len(change) > 0:
		return say(Handled, "start sets %s, now and at every boot", some(change))
	case f.SysctlFile != sysctlFile(f, w):
		return say(Handled, "start makes forwarding and bridge filtering last through a reboot")
	}
	return say(OK, "forwarding and bridge filtering are on")
}
