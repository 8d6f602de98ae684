package selfhost

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
)

var master = []roster.Role{roster.ControlPlane}

func TestJoinWaitsForEachStageOfAPromotion(t *testing.T) {
	s := standing{node: &corev1.Node{}, values: nodestate.Node{Name: "n2", Components: nodestate.WorkerComponents()}}
	if waitingFor, _ := s.lacks(nil, admission.Info{}); waitingFor+s.unserving() != "" {
		t.Errorf("a worker waits for %q", waitingFor+s.unserving())
	}
	for _, stage := range []struct {
		waitsFor string
		arrive   func()
	}{
		{"label", func() { s.node.Labels = map[string]string{roster.ControlPlane.Label(): ""} }},
		{"list the node", func() { s.servers = []roster.Server{{Name: "n2", Roles: master, Phase: roster.Joining}} }},
		{"keys", func() {
			s.values.Components = component.BootPath()
			if waitingFor, _ := s.lacks(master, admission.Info{Shape: roster.Shape{ExternalEtcd: true}}); waitingFor != "" {
				t.Errorf("with an external etcd, it waits for %q", waitingFor)
			}
		}},
		{"join etcd", func() { s.values.Etcd, s.servers[0].Member = &nodestate.Member{ID: 2}, &roster.Member{ID: 2} }},
		{"vote", func() { s.servers[0].Member.Voter = true }},
		{"see it serve", func() { s.servers[0].Phase = roster.Serving }},
	} {
		waitingFor, _ := s.lacks(master, admission.Info{})
		if waitingFor == "" {
			waitingFor = s.unserving()
		}
		if !strings.Contains(waitingFor, stage.waitsFor) {
			t.Fatalf("waits for %q, want %q", waitingFor, stage.waitsFor)
		}
		stage.arrive()
	}
	if waitingFor, _ := s.lacks(master, admission.Info{}); waitingFor+s.unserving() != "" {
		t.Errorf("a serving master waits for %q", waitingFor+s.unserving())
	}
}

func TestOnlyTheFounderMayStart(t *testing.T) {
	for name, c := range map[string]struct {
		node           nodestate.Node
		external, want bool
	}{
		"interrupted":       {node: nodestate.Node{Etcd: &nodestate.Member{}}, want: true},
		"running":           {node: nodestate.Node{Etcd: &nodestate.Member{ID: 1, HasRun: true}}, want: true},
		"external etcd":     {external: true, want: true},
		"worker":            {node: nodestate.Node{Components: nodestate.WorkerComponents()}, external: true},
		"joined master":     {node: nodestate.Node{Components: component.BootPath(), Etcd: &nodestate.Member{ID: 2, HasRun: true}}},
		"member removed":    {node: nodestate.Node{Etcd: &nodestate.Member{ID: 1, HasRun: true, Removed: true}}},
		"member erased":     {},
		"back as a learner": {node: nodestate.Node{Etcd: &nodestate.Member{ID: 3}}},
	} {
		if got := isFounder(c.node, c.external); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRecordingTheFounderAgainOverwritesNothing(t *testing.T) {
	core := fake.NewClientset().CoreV1()
	for _, key := range []string{"first", "second"} {
		if err := recordFounder(t.Context(), core, admission.Record{Name: "n1", Key: []byte(key), Address: netip.MustParseAddr("192.0.2.11")}, []roster.Role{roster.ControlPlane}); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := core.ConfigMaps(admission.RecordNamespace).Get(t.Context(), "n1", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if record, err := admission.DecodeRecord(stored); err != nil || string(record.Key) != "first" {
		t.Errorf("the record is %+v: %v", record, err)
	}
	if stored, err = core.ConfigMaps(component.Namespace).Get(t.Context(), roster.ConfigMapName, metav1.GetOptions{}); err != nil {
		t.Fatal(err)
	}
	if servers, err := roster.Decode(stored); err != nil || len(servers) != 1 || string(servers[0].Key) != "first" {
		t.Errorf("the roster is %+v: %v", servers, err)
	}
}

func TestTheRouteIsToAServerAndNotToABalancer(t *testing.T) {
	servers := []roster.Server{{Address: netip.MustParseAddr("192.0.2.11"), Roles: master}, {Address: netip.MustParseAddr("192.0.2.12"), Roles: master}}
	for answered, want := range map[string]string{"192.0.2.12:6443": "192.0.2.12", "api.example.com:443": "192.0.2.11", "203.0.113.7:6443": "192.0.2.11"} {
		if got := serverToReach(answered, servers); got.String() != want {
			t.Errorf("%s: got %s", answered, got)
		}
	}
}

func TestARefusalTakesBackOnlyWhatItMade(t *testing.T) {
	dir := t.TempDir()
	key := filepath.Join(dir, "kubernetes/pki/node.key")
	made := absent(key)
	if err := durable.WriteFile(key, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if earlier := absent(key); len(earlier) > 0 {
		t.Errorf("an earlier run's key would go: %q", earlier)
	}
	if err := unmake(made); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v: %v", left, err)
	}
}
