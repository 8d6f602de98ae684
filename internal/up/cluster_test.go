package up

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeconfigv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/change"
	"keelson.dev/keelson/internal/converge"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/remote"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, running *config.Cluster, lines ...string) *config.Cluster {
	t.Helper()
	cfg, err := config.Options{Running: running}.Parse("cluster.yaml", []byte("apiVersion: keelson.dev/v1\nkind: Cluster\n"+strings.Join(lines, "\n")))
	check(t, err)
	return cfg
}

func TestWhereToLogIn(t *testing.T) {
	cfg := parse(t, nil, "nodes:", "- {name: n1, role: control-plane}", "- {name: n2, address: 192.0.2.12, ssh: {user: ada}}", "- {name: n3, address: 192.0.2.13, ssh: {host: far, port: 2222}}")
	for i, want := range []remote.Target{{Host: "n1"}, {Host: "192.0.2.12", User: "ada"}, {Host: "far", Port: 2222}} {
		if got := targetOf(cfg.Nodes[i], ""); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestSettingsAndVersionsAreTakenApart(t *testing.T) {
	running := parse(t, nil, "kubernetesVersion: v1.36.3")
	wanted := parse(t, running, "kubernetesVersion: v1.37.2", "components: {etcd: {version: 3.7.1-0}, kube-scheduler: {version: v1.37.1, extraArgs: [--v=2]}}")
	held := withVersionsOf(running, wanted)
	got, _ := held.Marshal()
	want, _ := parse(t, running, "components: {kube-scheduler: {extraArgs: [--v=2]}}").Marshal()
	if refusals := change.Impossible(change.Running{Cluster: running}, held); string(got) != string(want) || len(refusals) > 0 {
		t.Errorf("%q, with the settings\n%s\nwant\n%s", refusals, got, want)
	}
	if request := upgradeRequest(running, wanted); request.To != "v1.37.2" || !maps.Equal(request.Pins, map[string]string{"etcd": "3.7.1-0", "kube-scheduler": "v1.37.1"}) {
		t.Errorf("the upgrade is %+v", request)
	}
	for cfg, given := range map[*config.Cluster]bool{wanted: true, parse(t, running): false} {
		if New(Options{Config: cfg}).wish("").VersionGiven != given {
			t.Errorf("want %t for whether %s was given", given, cfg.KubernetesVersion)
		}
	}
}

func TestMembers(t *testing.T) {
	master, etcd := roster.ControlPlane, roster.Etcd
	got := membersOf(status.Cluster{
		Nodes: []corev1.Node{
			{ObjectMeta: metav1.ObjectMeta{Name: "lender", Labels: map[string]string{master.Label(): "", etcd.Label(): roster.Loan}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "rising", Labels: map[string]string{master.Label(): ""}, Annotations: map[string]string{drainedAnnotation: "true"}}},
		},
		Servers: []roster.Server{{Name: "lender", Roles: []roster.Role{master, etcd}}, {Name: "rising", Roles: []roster.Role{master}, Phase: roster.Joining}, {Name: "deleted"}},
		Records: []admission.Record{{Name: "admitted"}, {Name: "leaving", Registered: true, Remove: true}, {Name: "lender"}},
		Answers: map[string]status.Answer{"lender": {}, "rising": {Err: io.EOF}},
	})
	want := []converge.Member{
		{Name: "admitted"},
		{Name: "deleted", Listed: true, Registered: true},
		{Name: "leaving", Registered: true, Removing: true},
		{Name: "lender", Roles: []roster.Role{master}, Listed: true, Serving: true, Registered: true, HasNode: true, Answers: true},
		{Name: "rising", Roles: []roster.Role{master}, Listed: true, Registered: true, HasNode: true, Drained: true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%+v\nwant\n%+v", got, want)
	}
}

func TestOnlyItsOwnKubeconfigIsOverwritten(t *testing.T) {
	r := New(Options{Config: parse(t, nil, "name: prod"), Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")})
	check(t, r.checkKubeconfig(t.Context()))
	for content, want := range map[string]string{
		"users: [{name: keelson-admin@prod}, {name: keelson-admin@prod_tunnel}]": "<nil>",
		"users: [{name: keelson-admin@prod}, {name: keelson-admin@test}]":        "keelson-admin@test, which would be lost",
		"kind: Cluster\nname: prod": "is no kubeconfig",
	} {
		check(t, os.WriteFile(r.Kubeconfig, []byte(content), 0o600))
		if err := r.checkKubeconfig(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", content, err)
		}
	}
}

func TestTheKubeconfigOfANamesakeIsNotOverwritten(t *testing.T) {
	ca, err := pki.NewAuthority("kubernetes", time.Now())
	check(t, err)
	r := New(Options{Config: parse(t, nil, "nodes: [{name: n1, role: control-plane}]"), AssetDir: t.TempDir(), Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")})
	var file kubeconfigv1.Config
	addEntry(&file, "keelson", "keelson-admin@keelson", kubeconfigv1.Cluster{Server: "https://192.0.2.11:6443", CertificateAuthorityData: pki.EncodeCerts(ca.Cert)})
	text, err := json.Marshal(file)
	check(t, err)
	check(t, os.WriteFile(r.Kubeconfig, text, 0o600))

	const refusal = "another cluster, at https://192.0.2.11:6443"
	for name, test := range map[string]struct {
		claim *converge.Claim
		want  string
	}{
		"a node of that cluster": {&converge.Claim{Cluster: pki.Fingerprint(ca.Cert)}, "<nil>"},
		"a node of another":      {&converge.Claim{Cluster: "other"}, refusal},
		"a blank host":           {nil, refusal},
	} {
		r.hosts[0].machine = &converge.Machine{Claim: test.claim}
		if err := r.checkKubeconfigsCluster(t.Context()); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: %v", name, err)
		}
	}

	t.Log("a blank host that is to get the same keys")
	r.hosts[0].machine = &converge.Machine{}
	check(t, durable.WriteFile(filepath.Join(r.AssetDir, render.CA.Cert()), pki.EncodeCerts(ca.Cert), 0o600))
	check(t, r.checkKubeconfigsCluster(t.Context()))
}

func TestCredentialsAreKeptWhileTheyLast(t *testing.T) {
	now := time.Now()
	ca, err := pki.NewAuthority("ours", now)
	check(t, err)
	other, err := pki.NewAuthority("ours", now)
	check(t, err)
	key, err := pki.NewKey()
	check(t, err)
	cert, err := ca.Issue(pki.Request{CommonName: "admin", Client: true}, key, now)
	check(t, err)
	keyText, err := pki.EncodeKey(key)
	check(t, err)
	file := kubeconfigv1.Config{AuthInfos: []kubeconfigv1.NamedAuthInfo{{AuthInfo: kubeconfigv1.AuthInfo{ClientCertificateData: pki.EncodeCerts(cert), ClientKeyData: keyText}}}}
	usable := func(by *pki.Authority, months int) bool {
		_, usable := credentialsIn(file, []*x509.Certificate{by.Cert}, now.AddDate(0, months, 0))
		return usable
	}
	if !usable(ca, 7) || usable(ca, 9) || usable(other, 0) {
		t.Errorf("after 7 months: %t, after 9: %t, in a rebuilt cluster: %t", usable(ca, 7), usable(ca, 9), usable(other, 0))
	}
}

func TestTheCurrentContextIsOneThatWorks(t *testing.T) {
	file := kubeconfigv1.Config{AuthInfos: []kubeconfigv1.NamedAuthInfo{{Name: "admin"}}}
	servers := map[string]*httptest.Server{}
	for _, name := range []string{"endpoint", "n1", "n2"} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(corev1.Namespace{})
		}))
		defer server.Close()
		servers[name] = server
		addEntry(&file, name, "admin", kubeconfigv1.Cluster{
			Server: server.URL, CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		})
	}
	servers["endpoint"].Close()
	for _, want := range []string{"n2", "n1"} {
		if !chooseWorking(t.Context(), &file) || file.CurrentContext != "keelson-admin@"+want {
			t.Fatalf("got %s, want %s", file.CurrentContext, want)
		}
		servers[want].Close()
	}
	if chooseWorking(t.Context(), &file) {
		t.Error("a context works with every server off")
	}
}
