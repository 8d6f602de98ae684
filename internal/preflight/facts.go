package preflight

import (
	"net/netip"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
)

// Answer is what a look at the host showed. The zero value means that it could not be told.
type Answer int

// The answers.
const (
	Unknown Answer = iota
	No
	Yes
)

func answer(yes bool) Answer {
	if yes {
		return Yes
	}
	return No
}

// Facts is a snapshot of a host. In every field the zero value, nil included, means unknown or absent.
type Facts struct {
	Distribution Distribution
	Root         bool
	Systemd      bool
	SystemBus    bool // whether D-Bus has its socket
	Kernel       string
	// Cgroup is 1 or 2.
	Cgroup  int
	Swap    Answer
	SELinux Answer // whether it is enforcing

	Modules  map[string]Module
	Modprobe bool
	// Sysctls holds values by their path under /proc/sys.
	Sysctls map[string]string
	// ModulesFile and SysctlFile hold what an earlier run wrote.
	ModulesFile, SysctlFile string

	Runtime Runtime
	Kubelet Kubelet
	CNI     CNI
	// Resolvers holds the name servers of each resolver file that exists.
	Resolvers map[string][]netip.Addr
	Network   *host.Network
	// Listeners holds the name of the process on each wanted port that is taken, or "" if that is hidden.
	Listeners map[int]string
	// Leftovers holds the paths of a cluster's files.
	Leftovers []string
	// Disks holds the file system of each directory that the node writes to.
	Disks    map[string]host.Disk
	Firewall Firewall
	// Proxy is the environment of this process.
	Proxy Proxy
}

// Module is the state of a kernel module.
type Module struct {
	// Active is Yes when the module is loaded or built in.
	Active Answer
	// Loadable means that the running kernel has a file for it.
	Loadable bool
}

// Runtime describes the container runtime.
type Runtime struct {
	cri.Info
	Unit host.Unit
	// Err is why Info is empty.
	Err   error
	Ctr   bool
	Proxy Proxy
}

// Kubelet describes the installed kubelet.
type Kubelet struct {
	Unit             host.Unit
	Program, Version string
	Proxy            Proxy
}

// CNI describes the network plug-ins and their configuration.
type CNI struct {
	// Plugins holds the programs in each of the runtime's directories, and in those that packages use.
	Plugins map[string][]string
	// Configs holds the names of the configuration files.
	Configs []string
}

// Firewall describes the firewall manager.
type Firewall struct {
	Active Answer
	// Name is firewalld or ufw. Zone is firewalld's zone for the node's address.
	Name, Zone string
	// Open holds rules such as 6443/tcp and 2379-2380/tcp.
	Open []string
	// Trusted holds the sources from which everything is accepted.
	Trusted []netip.Prefix
}

// Proxy is what an environment says about HTTP proxies. It leaves out the URL, which may hold a password.
type Proxy struct {
	Set bool
}

// KubeletHost returns the kubelet's settings that follow from the host.
func (f Facts) KubeletHost(w Want) kubelet.Host {
	return kubelet.Host{
		Program:         f.Kubelet.Program,
		Version:         f.Kubelet.Version,
		RuntimeEndpoint: w.endpoint(),
		CgroupDriver:    f.Runtime.CgroupDriver,
		CgroupV1:        f.Cgroup == 1,
		ResolvConf:      f.upstreamResolvConf(),
	}
}
