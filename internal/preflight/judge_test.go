package preflight

import (
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
)

var (
	ip     = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

// ready returns a host on which start has nothing left to do.
func ready(d Distribution) (Facts, Want) {
	w := Want{
		KubernetesVersion: "v1.37.2", Ports: ServerPorts(true, false), Provider: "flannel",
		PodRanges: []netip.Prefix{prefix("10.2.0.0/16")}, ServiceRanges: []netip.Prefix{prefix("10.3.0.0/24")},
	}
	unit := host.Unit{Load: "loaded", Active: "active", FileState: "enabled", DropIns: []string{"/etc/90-keelson.conf"}}
	f := Facts{
		Distribution: d, Root: true, Systemd: true, SystemBus: true, Kernel: "6.1.0-28-amd64", Cgroup: 2, Swap: No, SELinux: No, Modprobe: true,
		Modules:   map[string]Module{},
		Sysctls:   map[string]string{"net/ipv4/ip_forward": "1", "net/bridge/bridge-nf-call-iptables": "1"},
		Runtime:   Runtime{Info: cri.Info{Name: "containerd", CgroupDriver: cri.CgroupSystemd, CNIBinDirs: []string{"/opt/cni/bin"}}, Unit: unit, Ctr: true},
		Kubelet:   Kubelet{Unit: unit, Program: "/usr/bin/kubelet", Version: "v1.37.0"},
		CNI:       CNI{Plugins: map[string][]string{"/opt/cni/bin": w.plugins()}, Configs: []string{}},
		Resolvers: map[string][]netip.Addr{resolvConf: {ip("192.0.2.1")}},
		Network:   &host.Network{Routes: []host.Route{{To: prefix("0.0.0.0/0")}, {To: prefix("10.2.0.0/24"), Interface: "cni0"}}},
		Listeners: map[int]string{}, Leftovers: []string{}, Disks: map[string]host.Disk{}, Firewall: Firewall{Active: No},
	}
	for _, name := range w.modules() {
		f.Modules[name] = Module{Active: Yes}
	}
	for _, path := range diskPaths {
		f.Disks[path] = host.Disk{Size: 20 << 30, Free: 10 << 30}
	}
	f.ModulesFile, f.SysctlFile = modulesFile(f, w), sysctlFile(f, w)
	return f, w
}

func TestUnknownIsNeverOK(t *testing.T) {
	f, w := ready(Debian)
	if findings := Judge(f, w); len(Only(findings, OK)) != len(checks) || Err(findings) != nil {
		t.Errorf("a ready host: %v", Only(findings, Handled, Warning, Failure))
	}
	if passed := Only(Judge(Facts{}, w), OK); len(passed) > 0 {
		t.Errorf("with no facts: %v", passed)
	}
}

func TestJudge(t *testing.T) {
	all := func(text string) [3]string { return [3]string{text, text, text} }
	const ufw = "Status: active\n\nTo Action From\n2379:2380/tcp ALLOW Anywhere\n6443 (v6) ALLOW Anywhere (v6)\nAnywhere ALLOW 10.0.0.0/8\n"
	for _, c := range []struct {
		check  string
		level  Level
		change func(*Facts, *Want)
		// says is a part of the message or the fix on Debian, Ubuntu and Rocky.
		says [3]string
	}{
		{"root", Failure, func(f *Facts, _ *Want) { f.Root = false }, all("sudo")},
		{"kernel", Failure, func(f *Facts, _ *Want) { f.Kernel = "4.18.0-553.el8_10.x86_64" }, [3]string{"Debian 12", "linux-generic-hwe", "Rocky Linux 9"}},
		{"modules", Handled, func(f *Facts, _ *Want) { f.Modules["vxlan"] = Module{No, true} }, all("loads vxlan")},
		{"modules", Failure, func(f *Facts, _ *Want) { f.Modules["vxlan"] = Module{Active: No} }, [3]string{"linux-image", "linux-modules-extra", "kernel-modules-extra"}},
		{"modules", OK, func(f *Facts, w *Want) { f.Modules["vxlan"], w.Provider = Module{Active: No}, "none" }, all("")},
		{"sysctls", Handled, func(f *Facts, _ *Want) { f.SysctlFile = "" }, all("through a reboot")},
		{"sysctls", Failure, func(_ *Facts, w *Want) { w.Address = ip("2001:db8::1") }, all("ipv6.disable")},
		{"cgroups", Warning, func(f *Facts, _ *Want) { f.Cgroup = 1 }, [3]string{"update-grub", "update-grub", "grubby"}},
		{"swap", Handled, func(f *Facts, _ *Want) { f.Swap = Yes }, all("swap is on")},
		{"selinux", Failure, func(f *Facts, _ *Want) { f.SELinux, f.Runtime.SELinux = Yes, true }, all("setenforce 0")},
		{"disk", Failure, func(f *Facts, _ *Want) { f.Disks["/var/lib/etcd"] = host.Disk{Size: 1 << 30} }, all("/var/lib/etcd is full")},
		{"runtime", Failure, func(f *Facts, _ *Want) { f.Runtime = Runtime{Err: cri.ErrDown} }, [3]string{"apt-get install -y containerd", "apt-get", "dnf install -y containerd.io"}},
		{"runtime", Failure, func(f *Facts, _ *Want) { f.Runtime.Name, f.Runtime.Unit.Active = "", "failed" }, all("systemctl enable --now")},
		{"runtime", Failure, func(f *Facts, _ *Want) { f.Runtime.Err = cri.ErrNoCRI }, all("disabled_plugins")},
		{"runtime", Warning, func(f *Facts, _ *Want) { f.Runtime.Version = "1.6.20~ds1" }, all("1.7.3")},
		{"runtime", OK, func(f *Facts, _ *Want) { f.Runtime.Version = "v1.7.3" }, all("")},
		{"systemd", Warning, func(f *Facts, _ *Want) { f.SystemBus = false }, all("dbus")},
		{"ctr", Failure, func(f *Facts, _ *Want) { f.Runtime.Ctr = false }, all("install -y containerd")},
		{"cgroup-driver", Handled, func(f *Facts, _ *Want) { f.Runtime.CgroupDriver = cri.CgroupFS }, all("match")},
		{"cni-plugins", Failure, func(f *Facts, _ *Want) { f.CNI.Plugins = nil }, [3]string{"/usr/lib/cni/bridge", "/usr/lib/cni/bridge", "/usr/libexec/cni/bridge"}},
		{"cni-plugins", Failure, func(f *Facts, _ *Want) { f.Runtime.CNIBinDirs = []string{"/usr/lib/cni"} }, all("/opt/cni/bin/loopback /usr/lib/cni/")},
		{"cni-config", Failure, func(f *Facts, _ *Want) { f.CNI.Configs = []string{"10-calico.conflist"} }, all("mv /etc/cni/net.d/10-calico")},
		{"cni-config", Warning, func(f *Facts, _ *Want) { f.CNI.Configs = []string{"87-podman.conflist"} }, all("podman")},
		{"kubelet", Failure, func(f *Facts, _ *Want) { f.Kubelet = Kubelet{} }, [3]string{"v1.37/deb", "v1.37/deb", "v1.37/rpm"}},
		{"kubelet", Failure, func(_ *Facts, w *Want) { w.KubernetesVersion = "v1.36.3" }, all("may not be newer")},
		{"kubelet", Warning, func(f *Facts, _ *Want) { f.Kubelet.Version = "v1.34.1" }, all("older")},
		{"kubelet-unit", Handled, func(f *Facts, _ *Want) { f.Kubelet.Unit.DropIns = []string{"/lib/10-kubeadm.conf"} }, all("overrides")},
		{"leftovers", Failure, func(f *Facts, _ *Want) { f.Leftovers = []string{"/var/lib/etcd/member"} }, all("bootstrap reset")},
		{"leftovers", OK, func(f *Facts, w *Want) { f.Leftovers, w.Claimed = []string{"/var/lib/etcd/member"}, true }, all("")},
		{"ports", Failure, func(f *Facts, _ *Want) { f.Listeners[2379] = "etcd (process 7)" }, all("taken by etcd (process 7)")},
		{"ports", OK, func(f *Facts, w *Want) { f.Listeners[2379], w.Claimed = "etcd (process 7)", true }, all("")},
		{"ports", Failure, func(f *Facts, w *Want) { f.Listeners[6443], w.Claimed = "nginx (process 7)", true }, all("nginx")},
		{"routes", Failure, func(f *Facts, _ *Want) { f.Network.Routes[1].Interface = "eth1" }, all("--pod-cidr")},
		{"routes", Warning, func(f *Facts, _ *Want) { f.Network.Routes[0].To = prefix("10.3.0.0/16") }, all("--service-cidr")},
		{"resolver", Warning, func(f *Facts, _ *Want) { f.Resolvers[resolvConf][0] = ip("127.0.0.1") }, all("loopback")},
		{"resolver", Handled, func(f *Facts, _ *Want) {
			f.Resolvers = map[string][]netip.Addr{resolvConf: {ip("127.0.0.53")}, upstreamResolvConfs[0]: {ip("192.0.2.1")}}
		}, all("/run/systemd/resolve/resolv.conf")},
		{"firewall", Warning, func(f *Facts, _ *Want) { f.Firewall = parseUFW(ufw) }, all("no rule for 6447/tcp, 10250/tcp, 8472/udp\nufw allow 6447/tcp")},
		{"firewall", Warning, func(f *Facts, _ *Want) { f.Firewall = Firewall{Active: Yes, Name: "firewalld", Zone: "work"} }, all("--zone=work --add-port=6443/tcp")},
		{"proxy", Warning, func(f *Facts, _ *Want) { f.Proxy = parseProxy([]string{"https_proxy=http://p:3128"}) }, all("containerd.service.d")},
		{"proxy", Handled, func(f *Facts, _ *Want) { f.Kubelet.Proxy.Set = true }, all("unsets")},
	} {
		for i, distribution := range []Distribution{Debian, Ubuntu, Rocky} {
			f, w := ready(distribution)
			c.change(&f, &w)
			for _, got := range Judge(f, w) {
				if got.Check == c.check && (got.Level != c.level || !strings.Contains(got.Message+"\n"+got.Fix, c.says[i])) {
					t.Errorf("%s: got %+v, want %s with %q", distribution, got, c.level, c.says[i])
				}
			}
		}
	}
}
