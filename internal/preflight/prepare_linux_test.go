package preflight

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
)

func TestObserveThenPrepare(t *testing.T) {
	root := layout.Root(t.TempDir())
	put := func(path, text string) error { return durable.WriteFile(root.Path(path), []byte(text), 0o644) }
	for path, text := range map[string]string{
		"/etc/os-release":                          "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n",
		"/proc/sys/kernel/osrelease":               "5.14.0\n",
		"/lib/modules/5.14.0/modules.dep":          "kernel/net/br_netfilter.ko.xz: kernel/net/bridge.ko.xz\n",
		"/lib/modules/5.14.0/modules.builtin":      "fs/overlay.ko\nnet/nf_tables.ko\nnet/vxlan.ko\n",
		"/proc/sys/net/ipv4/ip_forward":            "0\n",
		"/proc/sys/" + ipv6Forwarding:              "0\n",
		"/proc/sys/net/ipv6/conf/eth0.7/accept_ra": "1\n",
		"/proc/net/tcp":                            " 0: 00000000:192B 00000000:0000 0A 0:0 0:0 0 0 0 77 1\n 1: 0100007F:094B 0100007F:9000 01 0:0 0:0 0 0 0 78 1\n",
		"/proc/12/comm":                            "nginx\n",
		"/etc/kubernetes/manifests/.kubelet-keep":  "",
		"/var/lib/etcd/lost+found/1":               "",
		"/var/lib/etcd/member/wal":                 "",
	} {
		if err := put(path, text); err != nil {
			t.Fatal(err)
		}
	}
	if err := durable.Symlink("socket:[77]", root.Path("/proc/12/fd/3")); err != nil {
		t.Fatal(err)
	}
	_, w := ready(Rocky)
	w.Address = ip("2001:db8::1")
	f := Facts{Modprobe: true, Network: &host.Network{Routes: []host.Route{{Interface: "eth0.7", Advertised: true}}}}
	files{root}.observe(&f, w)
	if f.Distribution != Rocky || !maps.Equal(f.Listeners, map[int]string{6443: "nginx (process 12)"}) || !slices.Equal(f.Leftovers, []string{"/var/lib/etcd/member"}) {
		t.Errorf("observed %+v", f)
	}

	var loaded []string
	for range 2 {
		err := prepare(root, f, w, func(module string) error {
			loaded = append(loaded, module)
			return put("/proc/sys/net/bridge/bridge-nf-call-iptables", "0\n")
		})
		if err != nil {
			t.Fatal(err)
		}
		files{root}.observe(&f, w)
	}
	if !slices.Equal(loaded, []string{"br_netfilter"}) || judgeModules(f, w).Level != OK || judgeSysctls(f, w).Level != OK {
		t.Errorf("loaded %q; %v; %v", loaded, judgeModules(f, w), judgeSysctls(f, w))
	}
	if !strings.Contains(f.SysctlFile, "net/ipv6/conf/eth0.7/accept_ra = 2\nnet.ipv6.conf.all.forwarding = 1\n") {
		t.Errorf("the host would lose its IPv6 route:\n%s", f.SysctlFile)
	}
}
