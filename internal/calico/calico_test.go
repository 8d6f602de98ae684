package calico

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"text/template"

	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/internal/manifest"
)

const v4, v6 = "10.9.0.0/16", "fd09::/56"

func lookalike(t *testing.T, flavour Flavour) string {
	t.Helper()
	var text strings.Builder
	if err := template.Must(template.ParseFiles("testdata/lookalike.tmpl")).Execute(&text, flavour); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func fit(t *testing.T, published string, flavour Flavour, ranges ...string) *parts {
	t.Helper()
	c := Cluster{Flavour: flavour, Registry: "mirror.example/k8s"}
	for _, text := range ranges {
		c.PodCIDRs = append(c.PodCIDRs, netip.MustParsePrefix(text))
	}
	fitted, err := Fit([]byte(published), c)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := manifest.Parse("fitted", fitted)
	if err != nil {
		t.Fatal(err)
	}
	p, err := recognize(objects, flavour)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// describe puts all that Fit may change on one line, without spaces inside an item.
func describe(p *parts) string {
	var items []string
	for _, w := range p.workloads {
		for _, c := range w.containers() {
			items = append(items, c.Image)
			for _, v := range c.Env {
				if v.ValueFrom != nil {
					v.Value = v.ValueFrom.FieldRef.FieldPath
				}
				items = append(items, c.Name+":"+v.Name+"="+v.Value)
			}
		}
	}
	items = append(items, "probe="+strings.Join(p.node.ReadinessProbe.Exec.Command, ","), fmt.Sprint(p.settings))
	for _, o := range p.objects {
		if o.GetKind() == "IPPool" {
			items = append(items, fmt.Sprint(o.Object))
		}
	}
	for i := range items {
		items[i] = strings.Join(strings.Fields(items[i]), "")
	}
	return strings.Join(items, " ") + " "
}

func TestFit(t *testing.T) {
	const always = `mirror.example/k8s/vendor/cni:v3.30.0 mirror.example/k8s/vendor/node:v3.30.0 mirror.example/k8s/vendor/controllers@sha256:00
		install:KUBERNETES_SERVICE_HOST=127.0.0.1 calico-node:KUBERNETES_SERVICE_PORT=6444 !controllers:KUBERNETES
		"mtu":__CNI_MTU__, "nodename":"__NAME__" !POOL_CIDR=203 `
	for _, row := range []struct {
		flavour Flavour
		ranges  []string
		// want holds the words that must appear, and after a ! those that must not.
		want string
	}{
		{Calico, []string{v4}, `IPV4POOL_CIDR=10.9.0.0/16 IPV4POOL_IPIP=Never IPV4POOL_VXLAN=Always :IP=autodetect :IP6=none IPV6SUPPORT=false
			:IP_AUTODETECTION_METHOD=kubernetes-internal-ip "assign_ipv4":"true" "assign_ipv6":"false" calico_backend:vxlan probe=probe,-felix-ready !bird !IPV6POOL !IPPool`},
		{Calico, []string{v6, v4}, `IPV4POOL_CIDR=10.9.0.0/16 IPV6POOL_CIDR=fd09::/56 IPV6POOL_VXLAN=Always IPV6POOL_NAT_OUTGOING=true IPV6SUPPORT=true
			:IP=autodetect :IP6=autodetect IP6_AUTODETECTION_METHOD=kubernetes-internal-ip "assign_ipv4":"true" "assign_ipv6":"true" !IPPool !NO_DEFAULT`},
		{Calico, []string{v6}, `:IP=none :IP6=autodetect NO_DEFAULT_POOLS=true !POOL_CIDR apiVersion:pools.example/v7 cidr:fd09::/56 vxlanMode:Always
			natOutgoing:true "assign_ipv4":"false" "assign_ipv6":"true"`},
		{Canal, []string{v4}, `mirror.example/k8s/vendor/flannel:v1 FLANNELD_IFACE=status.hostIP !eth9 "Network":"10.9.0.0/16" "EnableIPv6":false "VNI":16777215
			"ranges":[[{"subnet":"usePodCidr"}]],"type" "dataDir":"/run/keelson/ipam" IPV4POOL_CIDR=10.9.0.0/16 IPV4POOL_VXLAN=Never calico_backend:bird`},
		{Canal, []string{v6, v4}, `NODE_ADDRESSES=status.hostIPs !FLANNELD_IFACE "Network":"10.9.0.0/16" "IPv6Network":"fd09::/56" "EnableIPv6":true
			[[{"subnet":"usePodCidrIPv6"}],[{"subnet":"usePodCidr"}]] IPV6SUPPORT=true IPV6POOL_VXLAN=Never`},
		{Canal, []string{v6}, `"EnableIPv4":false !"Network" [[{"subnet":"usePodCidrIPv6"}]],"type" vxlanMode:Never`},
	} {
		got := describe(fit(t, lookalike(t, row.flavour), row.flavour, row.ranges...))
		for word := range strings.FieldsSeq(always + row.want) {
			if text, unwanted := strings.CutPrefix(word, "!"); strings.Contains(got, text) == unwanted {
				t.Errorf("%s for %v: want %s in:\n%s", row.flavour, row.ranges, word, got)
			}
		}
	}
}

func TestFitKeepsTheUsersChoices(t *testing.T) {
	edited := strings.Replace(lookalike(t, Calico), "{name: CALICO_IPV4POOL_IPIP, value: Always}", `{name: CALICO_IPV4POOL_VXLAN, value: CrossSubnet}
            - {name: CALICO_IPV6POOL_NAT_OUTGOING, value: "false"}`, 1)
	if got := describe(fit(t, edited, Calico, v4, v6)); !strings.Contains(got, "IPV6POOL_VXLAN=CrossSubnet") || strings.Contains(got, "NAT_OUTGOING=true") {
		t.Errorf("with both families: %s", got)
	}
	if got := describe(fit(t, edited, Calico, v6)); !strings.Contains(got, "vxlanMode:CrossSubnet") || !strings.Contains(got, "natOutgoing:false") {
		t.Errorf("with IPv6: %s", got)
	}
}

func TestWrongManifests(t *testing.T) {
	calico, canal := lookalike(t, Calico), lookalike(t, Canal)
	edit := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }
	for _, row := range []struct {
		flavour         Flavour
		published, want string
	}{
		{Calico, canal, "is a manifest for canal, and network.provider is calico"},
		{Canal, calico, "is a manifest for calico, and network.provider is canal"},
		{Calico, "", "has no DaemonSet kube-system/calico-node"},
		{Calico, header + calico, "has been fitted already"},
		{Calico, "404: Not Found", "not a Kubernetes object"},
		{Canal, edit(calico, "{name: calico-node, namespace", "{name: tigera-operator, namespace"), "operator"},
		{Calico, edit(calico, "value: kubernetes", "value: etcdv3"), "etcd of its own"},
		{Calico, edit(calico, "CALICO_IPV4POOL_IPIP, value: Always", `FELIX_BPFENABLED, value: "true"`), "eBPF"},
		{Calico, edit(calico, "calico-ipam", "host-local"), "route nothing"},
		{Canal, edit(canal, "host-local", "calico-ipam"), "only those from host-local"},
		{Calico, edit(calico, "node:v3.30.0", "node:v3.25.2"), "is from Calico v3.25.2"},
		{Calico, edit(calico, "node:v3.30.0", "node:v4.0.0@sha256:00"), "is from Calico v4.0.0"},
		{Calico, calico[:strings.LastIndex(calico, "---")], "lacks the Deployment calico-kube-controllers"},
		{Calico, calico[strings.Index(calico, "---"):], "lacks the CustomResourceDefinition"},
		{Calico, edit(calico, "calico-config", "other"), "lacks the ConfigMap calico-config"},
		{Canal, edit(canal, "name: kube-flannel", "name: other"), "lacks the container kube-flannel"},
		{Calico, edit(calico, "- name: calico-node", "- name: other"), "lacks the container calico-node"},
		{Calico, edit(calico, "serviceAccountName: calico-node", "serviceAccountName: other"), "confine only calico-node"},
		{Calico, edit(calico, "hostNetwork", "hostNetwrok"), "hostNetwrok"},
		{Calico, edit(calico, `{"plugins"`, `{plugins`), "no JSON object under cni_network_config"},
		{Calico, edit(calico, `"type": "calico",`, ``), "no plug-in of the type calico"},
		{Canal, edit(canal, "net-conf.json", "other"), "no JSON object under net-conf.json"},
	} {
		_, err := Fit([]byte(row.published), Cluster{Flavour: row.flavour, PodCIDRs: []netip.Prefix{netip.MustParsePrefix(v4)}})
		if err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("got %v, want an error with %q", err, row.want)
		}
	}
}

// TestFlannelGetsBothAddresses runs the script of canal's flannel and of Keelson's own, with echo in place of flanneld.
func TestFlannelGetsBothAddresses(t *testing.T) {
	text, err := assets.Render("kube-flannel.yaml", assets.Values{PodCIDRv4: v4, PodCIDRv6: v6, Images: assets.Images{Keelson: "k", Flannel: "f"}})
	if err != nil {
		t.Fatal(err)
	}
	objects, err := manifest.Parse("kube-flannel.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	own, err := newWorkload(objects[len(objects)-1])
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range []*workload{own, fit(t, lookalike(t, Canal), Canal, v4, v6).agent} {
		command := w.container("kube-flannel").Command
		if !strings.HasSuffix(command[3], "/flanneld") {
			t.Errorf("%s runs %q", w.object, command)
		}
		for addresses, want := range map[string]string{
			"192.0.2.1,2001:db8::1": "--iface=192.0.2.1 --public-ipv6=2001:db8::1 --more\n",
			"2001:db8::1,192.0.2.1": "--iface=192.0.2.1 --public-ipv6=2001:db8::1 --more\n",
			"192.0.2.1":             "--iface=192.0.2.1 --more\n",
		} {
			shell := exec.CommandContext(t.Context(), command[0], command[1], command[2], "echo", "--more")
			shell.Env = []string{"NODE_ADDRESSES=" + addresses, "PATH=/usr/bin:/bin"}
			if got, err := shell.CombinedOutput(); string(got) != want {
				t.Errorf("%s with %s: got %q and %v, want %q", w.object, addresses, got, err, want)
			}
		}
	}
}
