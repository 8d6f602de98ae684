package recovery

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// memory is an etcd's keys and values.
type memory map[string][]byte

func (m memory) Each(_ context.Context, prefix string, visit func(string, []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if strings.HasPrefix(key, prefix) {
			if err := visit(key, m[key]); err != nil {
				return err
			}
		}
	}
	return nil
}
func (m memory) Put(_ context.Context, key string, value []byte) error { m[key] = value; return nil }
func (m memory) Delete(_ context.Context, key string) error            { delete(m, key); return nil }

// world is the data of a cluster with the masters n1 and n2, and the worker n3.
type world struct {
	*testing.T
	data  memory
	store *restore.Store
	cfg   *config.Cluster
}

func at(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

func newWorld(t *testing.T, settings string) *world {
	w := &world{T: t, data: memory{"/registry/namespaces/kube-system": nil}}
	w.store = must(restore.NewStore(t.Context(), w.data, restore.Keys{}, ""))
	w.put("namespaces/kube-system", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", Labels: map[string]string{"system": "yes"}}})
	w.cfg = must(config.Parse("", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+settings)))
	fresh := must(rendered(w.cfg))
	for name, configMap := range fresh.ConfigMaps {
		w.put(configMapsPath+name, configMap)
	}
	var servers []roster.Server
	for n := 1; n <= 3; n++ {
		name := fmt.Sprint("n", n)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": "a"}, Annotations: map[string]string{roster.ProgressAnnotation: "{}"}}}
		if n < 3 {
			node.Labels[roster.ControlPlane.Label()] = ""
			servers = append(servers, roster.Server{Name: name, Address: at(n), Roles: []roster.Role{roster.ControlPlane}, Sealed: []byte("keys"), Member: &roster.Member{ID: uint64(n), Voter: true}})
		}
		w.put(nodesPath+name, node)
		w.put(recordsPath+name, must(admission.Record{Name: name, Address: at(n), Key: []byte(name)}.Encode()))
		w.put("pods/default/web-"+name, &corev1.Pod{Spec: corev1.PodSpec{NodeName: name}})
	}
	w.put(configMapsPath+roster.ConfigMapName, must(roster.Encode(servers)))
	for name, set := range fresh.DaemonSets {
		w.put(daemonSetsPath+name, set)
		w.put("pods/kube-system/"+name+"-n1", &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: name, Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: "n1"},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
	}
	for _, path := range []string{"masterleases/192.0.2.1", leasesPath + "kube-scheduler", leasesPath + "apiserver-x", leasesPath + "users-own", configMapsPath + "keelson-turn"} {
		w.put(path, &corev1.ConfigMap{})
	}
	return w
}

func (w *world) put(path string, object runtime.Object) {
	if err := w.store.Put(w.Context(), w.data, path, object); err != nil {
		w.Fatal(err)
	}
}

func (w *world) read() Cluster { return must(Read(w.Context(), w.store)) }

func (w *world) edit(name string, change func(*corev1.PodSpec)) {
	set := w.read().DaemonSets[name]
	change(&set.Spec.Template.Spec)
	w.put(daemonSetsPath+name, set)
}

func (w *world) setImage(name, image string) {
	w.edit(name, func(spec *corev1.PodSpec) { spec.Containers[0].Image = image })
}

func blank() Input {
	return Input{Name: "new", Address: at(9), Recovery: roster.Recovery{At: time.Now(), EtcdCA: "one", Superseded: []string{"zero", ""}}}
}

func (w *world) recover(in Input) (Plan, error) {
	in.Config = w.cfg
	plan, err := Decide(w.read(), in)
	if err == nil {
		err = plan.Amend(w.Context(), w.store, w.data)
	}
	return plan, err
}

func (w *world) has(under, want string) {
	w.Helper()
	paths := must(w.store.Paths(w.Context(), under))
	if got := strings.ReplaceAll(strings.Join(paths, " "), under, ""); got != want {
		w.Errorf("%s holds %q, want %q", under, got, want)
	}
}

func (w *world) warns(plan Plan, want ...string) {
	w.Helper()
	for i, warning := range plan.Warnings {
		if i >= len(want) || !strings.Contains(warning, want[i]) {
			w.Errorf("unexpected warning: %s", warning)
		}
	}
	if len(plan.Warnings) < len(want) {
		w.Errorf("the warnings are %q, want %q", plan.Warnings, want)
	}
}

func TestABlankHostLeavesOnlyTheWorkers(t *testing.T) {
	w := newWorld(t, "")
	plan := must(w.recover(blank()))
	w.warns(plan)
	w.has(nodesPath, "n3")
	w.has(recordsPath, "n3")
	w.has(podsPath, "default/web-n3")
	w.has("masterleases/", "")
	w.has(leasesPath, "users-own")
	if _, turns := w.data["/registry/"+configMapsPath+"keelson-turn"]; turns {
		t.Error("the record of turns is still there")
	}
	after := w.read()
	if got := fmt.Sprintf("%+v", after.Servers()); got != fmt.Sprintf("%+v", []roster.Server{{Name: "new", Address: at(9), Roles: []roster.Role{roster.ControlPlane}}}) {
		t.Errorf("the roster is %s", got)
	}
	if got := fmt.Sprint(plan.Former, plan.Workers, len(plan.Temporary)); got != "[{n1 192.0.2.1 [control-plane]} {n2 192.0.2.2 [control-plane]}] [{n3 192.0.2.3 []}] 3" {
		t.Errorf("the plan has %s", got)
	}

	second := blank()
	second.Name, second.Address, second.Recovery = "newer", at(10), roster.Recovery{At: time.Now(), EtcdCA: "two"}
	must(w.recover(second))
	recovery := roster.RecoveryOf(w.read().ConfigMaps[roster.ConfigMapName])
	if got := fmt.Sprint(recovery.Superseded, recovery.Former); got != "[one zero] [192.0.2.1 192.0.2.2 192.0.2.9]" {
		t.Errorf("a second recovery remembers %s", got)
	}

	second.NoFence = true
	if plan = must(w.recover(second)); roster.RecoveryOf(w.read().ConfigMaps[roster.ConfigMapName]).EtcdCA != "" || len(plan.Searched) != 3 {
		t.Errorf("a rehearsal would shut servers down, or asks only %v", plan.Searched)
	}
}

func TestWhoTheMachineIs(t *testing.T) {
	for name, c := range map[string]struct {
		node, key   string
		address     int
		nodes, pods string
		refusal     string
	}{
		"the same master":              {node: "n1", key: "n1", address: 1, nodes: "n1 n3", pods: "default/web-n1 default/web-n3"},
		"that master, moved":           {node: "n1", key: "n1", address: 9, nodes: "n3", pods: "default/web-n3"},
		"a blank host of its name":     {node: "n1", address: 1, nodes: "n3", pods: "default/web-n3"},
		"the worker":                   {node: "n3", key: "n3", address: 3, nodes: "n3", pods: "default/web-n3"},
		"the worker, renamed":          {node: "new", key: "n3", address: 3},
		"a host at a worker's address": {node: "new", address: 3},
		"a host of a worker's name":    {node: "n3", address: 9, refusal: "--node-name"},
	} {
		t.Run(name, func(t *testing.T) {
			w, in := newWorld(t, ""), blank()
			in.Name, in.Key, in.Address = c.node, []byte(c.key), at(c.address)
			if _, err := w.recover(in); err != nil || c.refusal != "" {
				if c.refusal == "" || err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Fatalf("got %v, want %q", err, c.refusal)
				}
				return
			}
			w.has(nodesPath, c.nodes)
			w.has(podsPath, c.pods)
			if own := w.read().Nodes[c.node]; own != nil && fmt.Sprint(own.Labels, own.Annotations) != "map[rack:a] map[]" {
				t.Errorf("its Node has %v and %v", own.Labels, own.Annotations)
			}
		})
	}
}

func TestAnotherBuild(t *testing.T) {
	w := newWorld(t, "")
	for name := range w.read().DaemonSets {
		w.edit(name, func(spec *corev1.PodSpec) {
			spec.Containers[0].Image = strings.Replace(spec.Containers[0].Image, version.Image(), version.Repository+":old", 1)
			spec.Containers[0].Args = append(spec.Containers[0].Args, "--by-hand")
			if spec.Volumes[0].Name == "baton" {
				spec.Volumes[0].HostPath.Path = layout.BatonDir("old")
			}
		})
	}
	etcd := w.read().DaemonSets["etcd"]
	metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, appsv1.DeprecatedTemplateGeneration, "4")
	w.put(daemonSetsPath+"etcd", etcd)
	plan := must(w.recover(blank()))
	w.warns(plan, "ran Keelson old")
	if got := w.read().DaemonSets["etcd"].Annotations[appsv1.DeprecatedTemplateGeneration]; got != "5" {
		t.Errorf("the template's generation is %q, so its pods would not be replaced", got)
	}
	w.has(daemonSetsPath, "etcd kube-apiserver kube-controller-manager kube-scheduler")
	spec := w.read().DaemonSets["etcd"].Spec.Template.Spec
	if spec.Volumes[0].HostPath.Path != layout.BatonDir(version.Version) || !slices.Contains(spec.Containers[0].Args, "--by-hand") {
		t.Errorf("etcd has %v and %v", spec.Volumes[0].HostPath, spec.Containers[0].Args)
	}
	if manifest := string(plan.Temporary[0].Manifest); strings.Contains(manifest, "bin/old") || !strings.Contains(manifest, "--by-hand") {
		t.Errorf("the temporary pod is\n%s", manifest)
	}
	for _, object := range must(Objects(w.cfg)) {
		kept := slices.Contains([]string{"etcd.yaml", "kube-apiserver.yaml", "kube-controller-manager.yaml", "kube-scheduler.yaml", "keelson-config.yaml", "keelson-kubelet.yaml"}, object.File)
		if plan.Keeps(object, false) != kept || !(Plan{}).Keeps(object, false) {
			t.Errorf("%s of %s: kept is %t", object, object.File, !kept)
		}
	}
}

func TestAChangeOfBuildEnds(t *testing.T) {
	w := newWorld(t, "")
	record := upgrade.Record{State: upgrade.State{Rebuild: &upgrade.Rebuild{From: "old", To: version.Version}, Pins: map[string]string{"etcd": "kept"}}}
	w.put(configMapsPath+upgrade.ConfigMapName, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: upgrade.ConfigMapName}, Data: record.Encode()})
	must(w.recover(blank()))
	if after := must(upgrade.Decode(w.read().ConfigMaps[upgrade.ConfigMapName].Data)); after.Rebuild != nil || after.Pins["etcd"] != "kept" {
		t.Errorf("the record is %+v", after)
	}
}

func TestAnEjectIsGivenUp(t *testing.T) {
	w := newWorld(t, "")
	w.put(configMapsPath+status.EjectConfigMap, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: status.EjectConfigMap}})
	w.warns(must(w.recover(blank())), "an eject was under way")
	if w.read().ConfigMaps[status.EjectConfigMap] != nil {
		t.Error("the eject's record is still there")
	}
}

func TestTheDefinitionIsChecked(t *testing.T) {
	server := func(tag string) func(*world) {
		return func(w *world) { w.setImage("kube-apiserver", "registry.k8s.io/kube-apiserver:"+tag) }
	}
	for name, c := range map[string]struct {
		settings         string
		change           func(*world)
		overwrite        bool
		warning, refusal string
	}{
		"an older etcd":              {change: func(w *world) { w.setImage("etcd", "registry.k8s.io/etcd:3.6.8-0") }, warning: "etcd:3.6.8-0 cannot open"},
		"a deleted DaemonSet":        {change: func(w *world) { delete(w.data, "/registry/"+daemonSetsPath+"kube-scheduler") }, warning: "no DaemonSet kube-scheduler"},
		"half an upgrade":            {settings: "kubernetesVersion: 1.36.3", change: server("v1.37.2"), warning: "finish that upgrade"},
		"half an upgrade, undone":    {settings: "kubernetesVersion: 1.36.3", change: server("v1.37.2"), overwrite: true, refusal: "has written to this data"},
		"a version from the future":  {change: server("v1.99.0"), refusal: "does not run"},
		"controllers that are ahead": {change: server("v1.36.3"), refusal: "later minor version"},
		"no baton":                   {change: func(w *world) { w.edit("etcd", func(s *corev1.PodSpec) { s.Containers[0].Command = []string{"etcd"} }) }, refusal: "--overwrite"},
		"no baton, overwritten":      {change: func(w *world) { w.edit("etcd", func(s *corev1.PodSpec) { s.Containers[0].Command = []string{"etcd"} }) }, overwrite: true},
		"a template that never served": {warning: "no pod of the present template of etcd", change: func(w *world) {
			w.put("controllerrevisions/kube-system/etcd-2", &appsv1.ControllerRevision{Revision: 2, ObjectMeta: metav1.ObjectMeta{
				Namespace: "kube-system", Labels: map[string]string{appsv1.ControllerRevisionHashLabelKey: "2"},
				OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: "etcd", Controller: new(true)}},
			}})
		}},
		"a later build": {refusal: "later than this build", change: func(w *world) {
			w.put(configMapsPath+admission.InfoName, must(admission.Info{Keelson: "v9", Level: admission.Level + 1, ServiceCIDRs: w.cfg.Network.ServiceCIDRs}.Encode()))
		}},
		"an external etcd": {settings: "etcd: {placement: external, external: {endpoints: [https://192.0.2.50:2379]}}", change: func(*world) {}, refusal: "--recovery-dir"},
		"a webhook": {warning: "validatingwebhookconfiguration/strict must answer", change: func(w *world) {
			for name, value := range map[string]string{"strict": "yes", "elsewhere": "no"} {
				w.put("validatingwebhookconfigurations/"+name, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionv1.ValidatingWebhook{{
					NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"system": value}},
					Rules:             []admissionv1.RuleWithOperations{{Operations: []admissionv1.OperationType{"*"}, Rule: admissionv1.Rule{APIGroups: []string{""}, Resources: []string{"pods"}}}},
				}}})
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, in := newWorld(t, c.settings), blank()
			c.change(w)
			in.Overwrite = c.overwrite
			plan, err := w.recover(in)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Fatalf("got %v, want %q", err, c.refusal)
			}
			if err != nil {
				return
			}
			w.warns(plan, slices.DeleteFunc([]string{c.warning}, func(s string) bool { return s == "" })...)
			if plan.Images[component.Etcd] != w.cfg.Image("etcd") || len(plan.Temporary) != 3 {
				t.Errorf("the plan has %v and %d temporary pods", plan.Images, len(plan.Temporary))
			}
		})
	}
}

func TestAShapeThatWasChanging(t *testing.T) {
	for shape, want := range map[string]string{`{"dedicatedEtcd":true}`: "[control-plane etcd] true", `{"externalEtcd":true}`: "[control-plane] false"} {
		w := newWorld(t, "")
		stored := w.read().ConfigMaps[render.ConfigMapName]
		stored.Annotations = map[string]string{placement.Annotation: shape}
		w.put(configMapsPath+stored.Name, stored)
		w.warns(must(w.recover(blank())), "changing etcd's shape")
		after := w.read()
		if got := fmt.Sprint(after.Servers()[0].Roles, after.ConfigMaps[stored.Name].Annotations[placement.Annotation] != ""); got != want {
			t.Errorf("%s: got %s, want %s", shape, got, want)
		}
	}
}

func TestWholeFindsSecretFiles(t *testing.T) {
	w := newWorld(t, "components: {kube-apiserver: {files: [{path: /etc/keelson/a, secret: true, content: hunter2}]}}")
	stored := must(w.read().Config(""))
	if render.Obstacles(w.read().Whole(stored)) == nil {
		t.Error("a file that no Secret holds is no obstacle")
	}
	w.put("secrets/kube-system/a", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string][]byte{"content": []byte("hunter2")}})
	whole := w.read().Whole(stored)
	if problems := render.Obstacles(whole); problems != nil || whole.Components["kube-apiserver"].Files[0].Content != "hunter2" {
		t.Errorf("got %+v: %v", whole.Components, problems)
	}
}

func TestSilenceTellsAServerFromAStranger(t *testing.T) {
	past := time.Now().AddDate(-2, 0, 0)
	ours, theirs, key := must(pki.NewAuthority("etcd-ca", past)), must(pki.NewAuthority("etcd-ca", past)), must(pki.NewKey())
	expired := must(ours.Issue(pki.Request{CommonName: "n1", Names: []string{"n1"}, Server: true}, key, past))
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{expired.Raw}, PrivateKey: key}}, ClientAuth: tls.RequireAnyClientCert,
	}))
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			_ = connection.(*tls.Conn).Handshake()
			_ = connection.Close()
		}
	}()
	ports := []string{listener.Addr().(*net.TCPAddr).String()}
	if err := Silence(t.Context(), ports, []*x509.Certificate{ours.Cert}); err == nil || !strings.Contains(err.Error(), ports[0]) {
		t.Errorf("a server of the cluster gives %v", err)
	} else if strings.Contains(err.Error(), "reset") {
		t.Errorf("the advice destroys data that may yet be needed: %v", err)
	}
	if err := Silence(t.Context(), ports, []*x509.Certificate{theirs.Cert}); err != nil {
		t.Errorf("a stranger gives %v", err)
	}
	_ = listener.Close()
	if err := Silence(t.Context(), ports, []*x509.Certificate{ours.Cert}); err != nil {
		t.Errorf("a closed port gives %v", err)
	}
}
