package eject

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// A new object in a template fails this until eject knows whether it stays.
func TestEveryRenderedObjectGoesOrIsAnAddOns(t *testing.T) {
	cfg, err := config.Parse("c.yaml", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+
		"components: {etcd: {files: [{path: /a, content: b, secret: true}]}, coredns: {files: [{path: /a, content: b}]}}"))
	if err != nil {
		t.Fatal(err)
	}
	files, err := render.Manifests(cfg)
	if err != nil {
		t.Fatal(err)
	}
	var stay []string
	for _, file := range files {
		objects, _ := manifest.Parse(file.Name, file.Data)
		for _, o := range objects {
			o.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manifest.FieldManager}})
			resource := strings.Replace(strings.ToLower(o.GetKind())+"s", "policys", "policies", 1)
			goes := o.GetNamespace() == "keelson-nodes" || resource == "daemonsets" && component.Name(o.GetName()).IsOwn()
			for _, p := range places {
				goes = goes || p.resource == resource && p.namespace == o.GetNamespace() && isOwn(resource, o)
			}
			addOn := strings.HasPrefix(file.Name, "coredns") || file.Name == "kube-flannel.yaml" || file.Name == "kube-proxy.yaml"
			if goes && addOn && successors[o.GetName()] == "" {
				t.Errorf("%s goes, and its add-on needs it", o)
			} else if !goes && !addOn {
				stay = append(stay, o.GetName())
			}
		}
	}
	if fmt.Sprint(stay) != "["+keptBinding+"]" {
		t.Errorf("%q stay", stay)
	}
	if isOwn("configmaps", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "keelson-notes"}}) {
		t.Error("a user's ConfigMap goes")
	}
}

func TestEachShapeOfNodeGetsItsPodsAndItsServer(t *testing.T) {
	at := netip.MustParseAddr
	c := status.Cluster{
		Nodes: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "e", Annotations: map[string]string{convert.Annotation: "converted"}}}},
		Servers: []roster.Server{
			{Name: "m", Address: at("192.0.2.1"), Roles: []roster.Role{roster.ControlPlane}},
			{Name: "e", Address: at("192.0.2.2"), Roles: []roster.Role{roster.Etcd}, Member: &roster.Member{Voter: true}},
			{Name: "p", Address: at("192.0.2.3"), Roles: []roster.Role{roster.APIServer}},
		},
	}
	want := "[{e [etcd] lb:443 true} {m [kube-apiserver kube-controller-manager kube-scheduler] 192.0.2.1:6443 false} {p [kube-apiserver] 192.0.2.3:6443 false} {a [] lb:443 false}]"
	if got := fmt.Sprint(nodesOf(c, record{Server: "lb:443"})); got != want {
		t.Errorf("%s\nwant:\n%s", got, want)
	}
	if got := clusterOf(&config.Cluster{}, c, record{}, convert.Preview{}).EtcdServers; fmt.Sprint(got) != "[192.0.2.2:2379]" {
		t.Errorf("kubeadm is told of the etcd at %q", got)
	}
	if c.Upgrade.Move = (&upgrade.Move{To: "v1.37.2"}); !strings.Contains(fmt.Sprint(refuse(c)), "upgrade --to v1.37.2") {
		t.Errorf("during an upgrade: %v", refuse(c))
	}
	if c.Events = true; !strings.Contains(fmt.Sprint(refuse(c)), "etcd.events") {
		t.Errorf("with an etcd for Events: %v", refuse(c))
	}
}

func TestAMasterMustHaveRoomForBothPods(t *testing.T) {
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: corev1.NodeStatus{Allocatable: cpu("1")}}
	pod := corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu("600m")}}}}
	if one, two := fits(node, []corev1.PodSpec{pod}), fits(node, []corev1.PodSpec{pod, pod}); one != nil || !strings.Contains(fmt.Sprint(two), "n1 lacks 200m of cpu") {
		t.Errorf("with one: %v; with two: %v", one, two)
	}
}

func TestAConvertedMasterThatDiesIsAwaitedAndThenReplaced(t *testing.T) {
	converted := func(name string) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{convert.Annotation: "converted"}}}
	}
	master := func(name, address string) roster.Server {
		return roster.Server{Name: name, Address: netip.MustParseAddr(address), Roles: []roster.Role{roster.ControlPlane}}
	}
	c := status.Cluster{Nodes: []corev1.Node{converted("n1"), converted("w")}, Servers: []roster.Server{master("n1", "192.0.2.1"), master("n2", "192.0.2.2")}}
	if got := convertedAndDown(c); len(got) != 1 || !strings.Contains(got[0], "node remove n1") {
		t.Errorf("it waits for %q", got)
	}
	r := record{Server: "192.0.2.1:6443", Objects: "server: https://192.0.2.1:6443"}
	if r.followMasters(c); r.Server != "192.0.2.1:6443" || len(r.Warnings) > 0 {
		t.Errorf("while n1 is listed: %+v", r)
	}
	c.Nodes, c.Servers = c.Nodes[1:], c.Servers[1:]
	if r.followMasters(c); r.Server != "192.0.2.2:6443" || r.Objects != "server: https://192.0.2.2:6443" || !strings.Contains(fmt.Sprint(r.Warnings), "conf on w,") {
		t.Errorf("once n1 is removed: %+v", r)
	}
	r = record{Server: "lb:443", Endpoint: true}
	if r.followMasters(c); r.Server != "lb:443" {
		t.Errorf("the endpoint became %s", r.Server)
	}
}

func TestTheProxysAddressIsFoundWhereItCannotBeChanged(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "net", Name: "agent"}
	pod := func(c corev1.Container) []corev1.Pod {
		return []corev1.Pod{{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{c}}}}
	}
	split := []corev1.ConfigMap{{ObjectMeta: meta, Data: map[string]string{"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6444"}}}
	reader := pod(corev1.Container{EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "agent"}}}}})
	for name, c := range map[string]struct {
		configMaps []corev1.ConfigMap
		pods       []corev1.Pod
		warnings   int
		refused    bool
	}{
		"a ConfigMap that a pod reads": {split, reader, 0, true},
		"one that none reads":          {split, pod(corev1.Container{}), 1, false},
		"another host's port":          {[]corev1.ConfigMap{{ObjectMeta: meta, Data: map[string]string{"host": "lb", "port": "6444"}}}, reader, 0, false},
		"an argument":                  {nil, pod(corev1.Container{Args: []string{"--master=https://localhost:6444"}}), 1, false},
		"variables that are changed":   {nil, pod(corev1.Container{Env: []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: "127.0.0.1"}, {Name: "KUBERNETES_SERVICE_PORT", Value: "6444"}}}), 0, false},
	} {
		if found, err := mentionsIn(c.configMaps, c.pods); len(found) != c.warnings || (err != nil) != c.refused {
			t.Errorf("%s: %q, %v", name, found, err)
		}
	}
}

func TestEveryFileThatStaysIsNamed(t *testing.T) {
	previews := map[string]convert.Preview{"n1": {Kept: []string{"/a", "/b", "/c"}}, "n2": {Kept: []string{"/d"}}}
	if got := fmt.Sprint(warnings(&config.Cluster{}, status.Cluster{}, record{}, previews)); !strings.Contains(got, "unencrypted: n1:/a, n1:/b, n1:/c, n2:/d") {
		t.Error(got)
	}
}
