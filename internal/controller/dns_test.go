package controller

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnszone"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

// dnsWorld is a registrar with a clock, servers and a zone in memory. The providers have tests of their own.
type dnsWorld struct {
	*testing.T
	*registrar
	api    *fake.Clientset
	clock  time.Time
	down   map[string]bool
	zone   map[string]dnsrecords.State
	outage error
	writes int
}

func (w *dnsWorld) Resync() time.Duration { return time.Minute }

func (w *dnsWorld) Read(_ context.Context, name string) (dnsrecords.State, error) {
	return w.zone[name], w.outage
}

func (w *dnsWorld) Write(_ context.Context, name string, change dnsrecords.Change) error {
	if !slices.ContainsFunc(w.stored().Names, func(k dnsrecords.Kept) bool { return k.Name == name }) {
		w.Errorf("%s is written before it is on record", name)
	}
	w.zone[name] = change.To
	w.writes++
	return nil
}

func newDNSWorld(t *testing.T) *dnsWorld {
	w := &dnsWorld{T: t, api: fake.NewSimpleClientset(), clock: time.Now(), down: map[string]bool{}, zone: map[string]dnsrecords.State{}}
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	sure(0, nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "2001:db8::99"}, {Type: corev1.NodeInternalIP, Address: "192.0.2.99"}, {Type: corev1.NodeInternalIP, Address: "2001:db8::1"},
	}}}))
	w.registrar = &registrar{
		root: layout.Root(t.TempDir()), client: w.api, nodes: corev1listers.NewNodeLister(nodes), now: func() time.Time { return w.clock },
		servesAPI: func(_ context.Context, address netip.Addr) bool { return !w.down[address.String()] },
		open: func(_ dnsrecords.Settings, secret map[string]string) (dnszone.Provider, error) {
			if secret["key"] == "" {
				return nil, errors.New("there is no key")
			}
			return w, nil
		},
	}
	w.put(layout.PKI+"/kubelet-ca.crt", string(pki.EncodeCerts(sure(pki.NewAuthority("kubelets", time.Now())).Cert)))
	w.put(dnsrecords.CredentialsDir+"/..data/key", "secret")
	w.put(dnsrecords.CredentialsDir+"/key", "secret")
	w.setEndpoint("a.test")
	w.setServers(roster.Serving)
	w.certify([]string{"a.test"}, nil)
	return w
}

func (w *dnsWorld) put(path, content string) {
	sure(0, durable.WriteFile(w.root.Path(path), []byte(content), 0o600))
}

func (w *dnsWorld) setEndpoint(name string) {
	w.put(dnsrecords.SettingsFile, dnsrecords.Encode(dnsrecords.Settings{Name: name, TTL: 30}))
}

// setServers lists a dual-stack master, an API-only node in a phase, and an etcd node.
func (w *dnsWorld) setServers(phase roster.Phase) {
	w.servers = storeOf([]corev1.ConfigMap{*sure(roster.Encode([]roster.Server{
		{Name: "m1", Address: netip.MustParseAddr("192.0.2.1"), Roles: []roster.Role{roster.ControlPlane}},
		{Name: "a2", Address: netip.MustParseAddr("192.0.2.2"), Roles: []roster.Role{roster.APIServer}, Phase: phase},
		{Name: "e3", Address: netip.MustParseAddr("192.0.2.3"), Roles: []roster.Role{roster.Etcd}},
	}))})
}

func (w *dnsWorld) certify(shared, held []string) {
	published := sure(admission.Info{Keelson: "v1", ServiceCIDRs: []netip.Prefix{netip.MustParsePrefix("10.3.0.0/24")}, SharedNames: shared}.Encode())
	admission.HoldNames(published, held)
	w.published = storeOf([]corev1.ConfigMap{*published})
}

func (w *dnsWorld) newLeader() {
	old := w.registrar
	w.registrar = &registrar{root: old.root, client: old.client, servers: old.servers, published: old.published, nodes: old.nodes, now: old.now, servesAPI: old.servesAPI, open: old.open}
}

func (w *dnsWorld) run(d time.Duration) {
	for range d / dnsPace {
		w.clock = w.clock.Add(dnsPace)
		sure(0, w.pass(w.Context()))
	}
}

func (w *dnsWorld) has(name, want string) {
	w.Helper()
	if got := w.zone[name].Records.String(); got != want {
		w.Fatalf("%s has %s, want %s", name, got, want)
	}
}

func (w *dnsWorld) reports(want string) {
	w.Helper()
	stored := sure(w.api.CoreV1().ConfigMaps(component.Namespace).Get(w.Context(), dnsrecords.ReportName, metav1.GetOptions{}))
	got := strings.Join(sure(dnsrecords.Decode[dnsrecords.Report](stored.Data[dnsrecords.ReportKey])).Troubles, "\n")
	if got != want {
		w.Fatalf("the report says %q, want %q", got, want)
	}
}

const bothServers, firstServer = "A 192.0.2.1, A 192.0.2.2, AAAA 2001:db8::1", "A 192.0.2.1, AAAA 2001:db8::1"

func TestRecordsFollowTheServers(t *testing.T) {
	w := newDNSWorld(t)
	w.run(dnsPace)
	w.has("a.test", bothServers)
	writesTo(w.api)
	for range 5 {
		w.down["192.0.2.2"] = true
		w.run(8 * time.Second)
		clear(w.down)
		w.run(time.Second)
	}
	w.newLeader()
	if w.run(time.Minute); w.writes != 1 || len(writesTo(w.api)) > 0 {
		t.Fatalf("hand-overs and a new leader made %d changes, or wrote to the API", w.writes-1)
	}
	w.down["192.0.2.2"] = true
	w.run(dnsrecords.DropAfter + dnsPace)
	w.has("a.test", firstServer)
	w.down["192.0.2.1"], w.down["2001:db8::1"] = true, true
	w.run(time.Minute)
	w.has("a.test", firstServer)
	clear(w.down)
	w.run(dnsrecords.AddAfter + dnsPace)
	w.has("a.test", bothServers)
	w.setServers(roster.Leaving)
	w.run(dnsPace)
	w.has("a.test", firstServer)
	w.servers = storeOf([]corev1.ConfigMap{})
	w.run(time.Minute)
	w.has("a.test", firstServer)
}

func TestAnEarlierEndpointGoesLast(t *testing.T) {
	w := newDNSWorld(t)
	w.run(dnsPace)
	w.setEndpoint("b.test")
	w.newLeader()
	w.run(dnsPace)
	w.has("b.test", bothServers)
	w.has("a.test", bothServers)

	w.certify([]string{"b.test"}, []string{"a.test"})
	w.setServers(roster.Leaving)
	w.run(dnsPace)
	w.has("a.test", firstServer)

	w.zone["c.test"] = dnsrecords.State{Opaque: []string{"an alias"}}
	w.setEndpoint("c.test")
	w.certify([]string{"c.test"}, nil)
	w.run(time.Minute)
	w.has("a.test", firstServer)

	delete(w.zone, "c.test")
	w.run(2 * time.Minute)
	w.has("c.test", firstServer)
	w.has("a.test", "no records")
	w.has("b.test", "no records")
	if names := w.stored().Names; len(names) != 1 {
		t.Errorf("the report still lists %v", names)
	}
}

func TestAnEarlierEndpointKeepsItsTargetWhileAWildcardCoversIt(t *testing.T) {
	w := newDNSWorld(t)
	w.run(dnsPace)
	balancer := w.zone["a.test"].Records[:1]
	w.put(dnsrecords.SettingsFile, dnsrecords.Encode(dnsrecords.Settings{Name: "b.test", TTL: 30, Fixed: balancer}))
	w.certify([]string{"b.test", "*.test"}, nil)
	w.newLeader()
	w.run(time.Minute)
	w.has("b.test", balancer.String())
	w.has("a.test", bothServers)
}

func TestDNSTroubleIsToldOnce(t *testing.T) {
	w := newDNSWorld(t)
	w.put(dnsrecords.CredentialsDir+"/key", "")
	w.run(2 * dnsPace)
	w.reports("cannot update a.test: there is no key")
	w.put(dnsrecords.CredentialsDir+"/key", "secret")
	w.run(dnsPace)
	w.reports("")

	w.outage = errors.New("the server is down")
	w.run(2 * time.Minute)
	w.newLeader()
	w.run(dnsPace)
	w.reports("cannot update a.test: the server is down")
	sure(0, w.api.CoreV1().ConfigMaps(component.Namespace).Delete(t.Context(), dnsrecords.ReportName, metav1.DeleteOptions{}))
	w.run(time.Minute)
	w.reports("cannot update a.test: the server is down")
	if events := sure(w.api.CoreV1().Events(component.Namespace).List(t.Context(), metav1.ListOptions{})).Items; len(events) != 2 {
		t.Errorf("the Events are %v", events)
	}
	w.outage = nil
	w.run(2 * time.Minute)
	w.reports("")
}
