package controller

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/turn"
	"keelson.dev/keelson/pkg/render"
)

// imageWithProxy returns a node image's directory, with one program and one file that is none.
func imageWithProxy(t *testing.T) *programs {
	dir := t.TempDir()
	sure(0, os.WriteFile(filepath.Join(dir, "proxy"), []byte("abc"), 0o600))
	sure(0, os.Chmod(filepath.Join(dir, "proxy"), 0o755))
	sure(0, os.WriteFile(filepath.Join(dir, "secret"), []byte("swordfish"), 0o644))
	return programsIn(dir)
}

func TestPublishingWritesOnlyWhatHasChanged(t *testing.T) {
	ctx, api := t.Context(), fake.NewSimpleClientset()
	configMaps := api.CoreV1().ConfigMaps("kube-system")
	p := &publisher{configMaps: configMaps, programs: imageWithProxy(t), changed: func() {}}
	sets := []appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"}}}
	named := func(name string) cache.Store {
		return storeOf(slices.DeleteFunc(sure(configMaps.List(ctx, metav1.ListOptions{})).Items, func(c corev1.ConfigMap) bool { return c.Name != name }))
	}
	pass := func() error {
		p.stored, p.published, p.turns, p.daemonSets = named(render.ConfigMapName), named(admission.InfoName), named(turn.ConfigMapName), storeOf(sets)
		api.ClearActions()
		return p.pass(ctx)
	}
	published := func(writes ...string) admission.Info {
		t.Helper()
		if err, got := pass(), writesTo(api); err != nil || !slices.Equal(got, writes) {
			t.Fatalf("it made %v, %v; want %v", got, err, writes)
		}
		return sure(admission.DecodeInfo(sure(configMaps.Get(ctx, admission.InfoName, metav1.GetOptions{}))))
	}

	if err := pass(); err == nil || !strings.Contains(err.Error(), "bootstrap apply") {
		t.Errorf("with no configuration: got %v", err)
	}
	sure(turn.Decode(sure(configMaps.Get(ctx, turn.ConfigMapName, metav1.GetOptions{}))))

	sure(configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: render.ConfigMapName}, Data: map[string]string{render.ConfigMapKey: `
apiVersion: keelson.dev/v1
kind: Cluster
controlPlane: {schedulable: false}
etcd: {placement: external, external: {endpoints: ["https://192.0.2.50:2379"]}}
kubelet: {maxPods: 7}`}}, metav1.CreateOptions{}))
	info := published("create configmaps")
	proxy := admission.Program{Name: "proxy", Size: 3, SHA256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}
	if !info.TaintedMasters || !info.ExternalEtcd || info.Images["etcd"] != "" || string(info.Kubelet) != `{"maxPods":7}` ||
		info.DNSAddress.String() != "10.3.0.10" || !slices.Equal(info.Programs, []admission.Program{proxy}) {
		t.Errorf("it published %+v", info)
	}
	published()

	sets[0].Spec.Template.Spec.Containers = []corev1.Container{{Name: "kube-proxy", Image: "edited"}, {Name: "sidecar", Image: "other"}}
	if image := published("update configmaps").Images["kube-proxy"]; image != "edited" {
		t.Errorf("after an edit of the DaemonSet, it published %s", image)
	}

	sure(0, configMaps.Delete(ctx, render.ConfigMapName, metav1.DeleteOptions{}))
	p.info.Store(nil)
	published()
	if info, known := p.current(); !known || !info.TaintedMasters {
		t.Errorf("a new leader with no configuration goes by %+v", info)
	}
}

func TestThePortServesOnlyHealthAndPrograms(t *testing.T) {
	p := &process{programs: imageWithProxy(t)}
	listener := sure(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	var server sync.WaitGroup
	server.Go(func() { p.serve(t.Context(), listener) })
	t.Cleanup(server.Wait)
	get := func(path string) (int, string) {
		response := sure(http.Get("http://" + listener.Addr().String() + path))
		defer response.Body.Close()
		return response.StatusCode, string(sure(io.ReadAll(response.Body)))
	}
	if _, body := get("/programs/proxy"); body != "abc" {
		t.Errorf("the program reads %q", body)
	}
	outside := "/programs/..%2f" + filepath.Base(p.programs.dir) + "%2fsecret"
	for path, want := range map[string]int{"/livez": 200, "/readyz": 200, "/programs/": 404, "/programs/secret": 404, outside: 404} {
		if code, _ := get(path); code != want {
			t.Errorf("%s: got %d, want %d", path, code, want)
		}
	}
	p.unproven.Store(true)
	if code, _ := get("/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("before the API has answered, /readyz gives %d", code)
	}
}
