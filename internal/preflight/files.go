package preflight

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/layout"
)

// files reads the facts that need nothing but a file system.
type files struct{ root layout.Root }

// observe fills them in. It needs the runtime's information and the network to be in f already.
func (h files) observe(f *Facts, w Want) {
	f.Distribution = parseOSRelease(h.text("/etc/os-release"))
	f.Kernel = strings.TrimSpace(h.text("/proc/sys/kernel/osrelease"))
	switch {
	case h.exists("/sys/fs/cgroup/cgroup.controllers"):
		f.Cgroup = 2
	case h.exists("/sys/fs/cgroup/memory"):
		f.Cgroup = 1
	}
	if swaps := h.text("/proc/swaps"); swaps != "" {
		f.Swap = answer(strings.Contains(strings.TrimSpace(swaps), "\n"))
	}
	if enforce, err := os.ReadFile(h.root.Path("/sys/fs/selinux/enforce")); err == nil || errors.Is(err, fs.ErrNotExist) {
		f.SELinux = answer(bytes.HasPrefix(enforce, []byte("1")))
	}
	f.Modules = h.modules(f.Kernel, w.modules())
	f.Sysctls = map[string]string{}
	paths := acceptRAPaths(*f)
	for _, s := range sysctls(*f, w) {
		paths = append(paths, s.path)
	}
	for _, path := range paths {
		f.Sysctls[path] = strings.TrimSpace(h.text("/proc/sys/" + path))
	}
	f.ModulesFile, f.SysctlFile = h.text(ModulesFile), h.text(SysctlFile)
	f.CNI = h.cni(f.Runtime.CNIBinDirs)
	f.Resolvers = h.resolvers()
	f.Listeners = h.listeners(w.ports())
	f.Leftovers = h.leftovers(w)
	f.Runtime.Proxy = parseProxy(strings.Split(h.text(fmt.Sprintf("/proc/%d/environ", f.Runtime.Unit.PID)), "\x00"))
	f.Kubelet.Proxy = parseProxy(slices.Concat(f.Kubelet.Unit.Environment, strings.Fields(h.text("/etc/default/kubelet")+"\n"+h.text("/etc/sysconfig/kubelet"))))
}

func (h files) text(path string) string {
	data, _ := os.ReadFile(h.root.Path(path))
	return string(data)
}

func (h files) exists(path string) bool {
	_, err := os.Stat(h.root.Path(path))
	return err == nil
}

// list returns the names in a directory: none if it is missing, and nil if it cannot be read.
func (h files) list(dir string) []string {
	entries, err := os.ReadDir(h.root.Path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	names := []string{}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (h files) modules(kernel string, names []string) map[string]Module {
	options := map[string]string{"overlay": "OVERLAY_FS", "br_netfilter": "BRIDGE_NETFILTER", "nf_tables": "NF_TABLES", "vxlan": "VXLAN"}
	loadable, builtIn := h.text("/lib/modules/"+kernel+"/modules.dep"), h.text("/lib/modules/"+kernel+"/modules.builtin")
	config := h.kernelConfig(kernel)
	modules := map[string]Module{}
	for _, name := range names {
		module := Module{Loadable: strings.Contains(loadable, "/"+name+".ko")}
		switch {
		// A built-in module shows under /sys/module only if it has parameters.
		case h.exists("/sys/module/" + name),
			strings.Contains(builtIn, "/"+name+".ko"),
			strings.Contains(config, "\nCONFIG_"+options[name]+"=y\n"),
			name == "br_netfilter" && h.exists("/proc/sys/net/bridge"):
			module.Active = Yes
		case builtIn != "" || config != "":
			module.Active = No
		}
		modules[name] = module
	}
	return modules
}

func (h files) kernelConfig(kernel string) string {
	if reader, err := gzip.NewReader(strings.NewReader(h.text("/proc/config.gz"))); err == nil {
		if config, err := io.ReadAll(reader); err == nil {
			return string(config)
		}
	}
	return h.text("/boot/config-" + kernel)
}

func (h files) cni(binDirs []string) CNI {
	cni := CNI{Plugins: map[string][]string{}}
	for _, dir := range slices.Concat(binDirs, packagedPluginDirs) {
		cni.Plugins[dir] = slices.DeleteFunc(h.list(dir), func(name string) bool {
			info, err := os.Stat(h.root.Path(dir, name))
			return err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0
		})
	}
	cni.Configs = slices.DeleteFunc(h.list(path.Dir(layout.CNIConfig)), func(name string) bool {
		return !slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name))
	})
	return cni
}

func (h files) resolvers() map[string][]netip.Addr {
	resolvers := map[string][]netip.Addr{}
	for _, path := range append([]string{resolvConf}, upstreamResolvConfs...) {
		if !h.exists(path) {
			continue
		}
		resolvers[path] = nil
		for line := range strings.Lines(h.text(path)) {
			if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
				if server, err := netip.ParseAddr(fields[1]); err == nil {
					resolvers[path] = append(resolvers[path], server)
				}
			}
		}
	}
	return resolvers
}

func (h files) leftovers(w Want) []string {
	found := []string{}
	for _, path := range []string{
		layout.State + "/node.json", layout.PKI + "/ca.crt", layout.PKI + "/ca.key", layout.AdminKubeconfig, layout.KubeletKubeconfig,
		layout.Kubernetes + "/bootstrap-kubelet.conf", layout.KubeletPKI + "/kubelet-client-current.pem",
	} {
		if h.exists(path) {
			found = append(found, path)
		}
	}
	dirs := []string{layout.Manifests, layout.InactiveManifests, layout.EtcdData}
	if w.ManifestDir != "" && path.Clean(w.ManifestDir) != layout.Manifests {
		dirs = append(dirs, w.ManifestDir)
	}
	for _, dir := range dirs {
		names := h.list(dir)
		if names == nil && len(found) == 0 {
			return nil
		}
		for _, name := range names {
			// The kubelet skips names that begin with a dot, and its package installs one.
			if name != "lost+found" && !strings.HasPrefix(name, ".") {
				found = append(found, path.Join(dir, name))
			}
		}
	}
	return found
}

// listeners reads the kernel's tables instead of binding, which could take a port from the program that needs it.
func (h files) listeners(ports []Port) map[int]string {
	table := h.text("/proc/net/tcp") + h.text("/proc/net/tcp6")
	if table == "" {
		return nil
	}
	listeners, sockets := map[int]string{}, map[string]int{}
	for line := range strings.Lines(table) {
		const local, state, inode, listening = 1, 3, 9, "0A"
		fields := strings.Fields(line)
		if len(fields) <= inode || fields[state] != listening {
			continue
		}
		_, hex, _ := strings.Cut(fields[local], ":")
		number, err := strconv.ParseUint(hex, 16, 16)
		if err == nil && slices.ContainsFunc(ports, func(p Port) bool { return p.Number == int(number) }) {
			listeners[int(number)], sockets["socket:["+fields[inode]+"]"] = "", int(number)
		}
	}
	if len(sockets) == 0 {
		return listeners
	}
	descriptors, _ := filepath.Glob(h.root.Path("/proc/[0-9]*/fd/*"))
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if port, wanted := sockets[target]; wanted {
			pid := path.Base(path.Dir(path.Dir(descriptor)))
			if name := strings.TrimSpace(h.text("/proc/" + pid + "/comm")); name != "" {
				listeners[port] = fmt.Sprintf("%s (process %s)", name, pid)
			}
		}
	}
	return listeners
}
