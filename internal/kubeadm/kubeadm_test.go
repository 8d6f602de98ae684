package kubeadm

import (
	"encoding/json"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var master = nodestate.Node{Name: "n1", Address: netip.MustParseAddr("2001:db8::11"), Etcd: &nodestate.Member{InitialCluster: "n1=https://[2001:db8::11]:2380"}}

// rendered returns a DaemonSet of a real configuration, and the ConfigMaps of its files.
func rendered(settings, name string) (*appsv1.DaemonSet, checkpoint.Sources) {
	set, sources := &appsv1.DaemonSet{}, checkpoint.Sources{ConfigMaps: map[string]*corev1.ConfigMap{}}
	for _, file := range must(render.Manifests(must(config.Parse("c.yaml", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+settings))))) {
		for _, object := range must(manifest.Parse(file.Name, file.Data)) {
			if object.GetKind() == "DaemonSet" && object.GetName() == name {
				must(0, json.Unmarshal(must(object.MarshalJSON()), set))
			} else if object.GetKind() == "ConfigMap" {
				sources.ConfigMaps[object.GetName()] = &corev1.ConfigMap{}
				must(0, json.Unmarshal(must(object.MarshalJSON()), sources.ConfigMaps[object.GetName()]))
			}
		}
	}
	return set, sources
}

func staticPod(settings string, name component.Name, node nodestate.Node, voters ...string) (Static, error) {
	set, sources := rendered(settings, string(name))
	return StaticPod(must(checkpoint.OfParent(name, checkpoint.TemplatePod(set), sources)), set.Spec.Template, node, voters)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if unwanted, absent := strings.CutPrefix(part, "!"); strings.Contains(strings.ToLower(text), strings.ToLower(unwanted)) == absent {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestNothingOfKeelsonIsLeftInAPodOrInKubeadmsConfiguration(t *testing.T) {
	cluster := Cluster{Name: "prod", Server: "api.example.com:6443", Components: map[component.Name]Component{}}
	for name, want := range map[component.Name][]string{
		component.Etcd:              {"--initial-cluster=n1=https://[2001:db8::11]:2380", "etcd.advertise-client-urls: https://[2001:db8::11]:2379"},
		component.APIServer:         {"--etcd-servers=https://127.0.0.1:2379", "!kubelet-certificate-authority", "cpu: 250m", PodFiles + "/kube-apiserver/api-audit-policy"},
		component.ControllerManager: {"--kubeconfig=" + ControllerManagerKubeconfig, "!--tls-cert-file", flexVolumeDir},
		component.Scheduler:         {"path: " + SchedulerKubeconfig, "!/pki"},
	} {
		s := must(staticPod("name: prod", name, master))
		contains(t, string(must(yaml.Marshal(s.Pod))), append(want, "!keelson", "!baton", "!$(", "!k8s-app", "component: "+string(name), "livenessProbe")...)
		cluster.Components[name] = s.Settings
	}
	configuration := string(must(cluster.Configuration()))
	contains(t, configuration, "encryption-provider-config", "imageTag: "+config.DefaultEtcdVersion, "hostPath: /var/log/kubernetes/api-audit",
		"!keelson", "!$(", "!etcd-servers", "!initial-cluster", "!advertise")
	objects := must(manifest.Parse("objects", must(Objects(cluster, []byte("maxPods: 9\nresolvConf: /x\n"), []byte("ca")))))
	if data := objects[0].Object["data"].(map[string]any); data["ClusterConfiguration"] != configuration || objects[1].Object["data"].(map[string]any)["kubelet"] != "maxPods: 9\n" {
		t.Errorf("the ConfigMaps are %v and %v", objects[0], objects[1].Object)
	}
}

func TestAnAPIServerWithNoMemberGetsEveryWayToEtcd(t *testing.T) {
	node := master
	node.Etcd = nil
	contains(t, strings.Join(must(staticPod("", component.APIServer, node, "a:2379", "b:2379")).Pod.Spec.Containers[0].Command, " "), "--etcd-servers=https://a:2379,https://b:2379 ")
	external := `etcd: {placement: external, external: {endpoints: ["https://x.example.com:2379"]}}`
	contains(t, strings.Join(must(staticPod(external, component.APIServer, node)).Pod.Spec.Containers[0].Command, " "), "--etcd-servers=https://x.example.com:2379 ")
	contains(t, string(must(Cluster{EtcdServers: []string{"a:2379"}}.Configuration())), "external:", "- https://a:2379", "!local:")
}

func TestAMountedFileIsKeptAndFollowsTheKubeconfig(t *testing.T) {
	s := must(staticPod(`components: {kube-scheduler: {extraArgs: [--config=/etc/s.yaml], files: [{path: /etc/s.yaml, content: "kubeconfig: /etc/kubernetes/pki/clients/kube-scheduler/kubeconfig"}]}}`,
		component.Scheduler, master))
	file := s.Volumes[0].Files[0]
	if want := (Volume{Name: filepath.Base(s.Volumes[0].Dir), HostPath: s.Volumes[0].Dir + "/" + file.Path, MountPath: "/etc/s.yaml", ReadOnly: true}); string(file.Data) != "kubeconfig: "+SchedulerKubeconfig || !slices.Equal(s.Settings.Volumes, []Volume{want}) {
		t.Errorf("the file holds %q, and kubeadm is told %+v", file.Data, s.Settings.Volumes)
	}
}

func TestAnEditThatNeedsKeelsonIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		`components: {kube-apiserver: {extraArgs: ["--x=https://127.0.0.1:6444"]}}`:                              "the argument --x",
		`components: {kube-apiserver: {extraVolumes: [{name: v, hostPath: /var/lib/keelson/v, mountPath: /v}]}}`: "the volume v",
		`etcd: {events: true}`: "--etcd-servers-overrides",
	} {
		if _, err := staticPod(settings, component.APIServer, master); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", settings, err)
		}
	}
}

func TestTheAddOnsLeaveTheProxyAndKeelsonsImage(t *testing.T) {
	for _, name := range []string{"kube-proxy", "kube-flannel"} {
		set, _ := rendered("", name)
		spec := &set.Spec.Template.Spec
		if !UsesProxy(*spec) || Repoint(spec, "[2001:db8::11]:6443") != nil || UsesProxy(*spec) {
			t.Errorf("%s is not moved", name)
		}
		contains(t, string(must(yaml.Marshal(spec))), "value: 2001:db8::11", "!keelson", "!6444")
	}
}

func TestANewNodeGetsItsBridge(t *testing.T) {
	config, subnets := filepath.Join(t.TempDir(), "bridge"), filepath.Join(t.TempDir(), "subnet.env")
	must(0, os.WriteFile(subnets, []byte("FLANNEL_SUBNET=10.2.3.129/25\nFLANNEL_IPV6_SUBNET=2001:db8:42:3::1/64\nFLANNEL_MTU=1430\n"), 0o600))
	if printed, err := exec.CommandContext(t.Context(), "sh", "-ec", bridgeScript(config, subnets)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	written := must(os.ReadFile(config))
	if contains(t, string(written), `"10.2.3.128/25"`, `"2001:db8:42:3::0/64"`, `"mtu": 1430`); !json.Valid(written) {
		t.Errorf("it is not JSON:\n%s", written)
	}
}
