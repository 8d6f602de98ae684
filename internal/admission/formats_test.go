package admission

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"reflect"
	"regexp"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func holding(key, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "w1"}, Data: map[string]string{key: text}}
}

func TestARequestSaysWhatItsKeySigned(t *testing.T) {
	key := must(pki.NewKey())
	for _, address := range []string{"192.0.2.3", "2001:db8::3"} {
		want := Request{Name: "n1.example", Address: addr(address), Hostname: "N1", Key: must(x509.MarshalPKIXPublicKey(key.Public()))}
		if got, err := ParseRequest(must(want.Encode(key))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}

	altered := must(newcomer.Encode(key))
	block, _ := pem.Decode(altered.Spec.Request)
	block.Bytes = []byte(strings.Replace(string(block.Bytes), "system:node:n1", "system:node:m1", 1))
	altered.Spec.Request = pem.EncodeToMemory(block)
	for want, object := range map[string]*certificatesv1.CertificateSigningRequest{
		"not PEM":        {},
		"cannot be read": altered,
		"names no node":  must(ask("../m1", "", "192.0.2.3").Encode(key)),
		"127.0.0.1 is":   must(ask("n1", "", "127.0.0.1").Encode(key)),
		"too long":       must(Request{Name: "n1", Address: newcomer.Address, Hostname: strings.Repeat("h", 254)}.Encode(key)),
		"P-256":          must(newcomer.Encode(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))),
	} {
		if _, err := ParseRequest(object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRecords(t *testing.T) {
	want := recordOf(worker, roster.ControlPlane)
	want.Remove = true
	if got, err := DecodeRecord(must(want.Encode())); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	later := holding("node.json", `{"version":1,"name":"other","key":"a2V5","address":"192.0.2.2","rack":7}`)
	if got, err := DecodeRecord(later); err != nil || !reflect.DeepEqual(got, Record{Name: "w1", Key: []byte("key"), Address: worker.Address}) {
		t.Errorf("a record with a later build's field: got %+v, %v", got, err)
	}
	for _, text := range []string{"", `{"version":1,"key":"a2V5","address":7}`, `{"version":2,"key":"a2V5"}`} {
		configMap := holding("node.json", text)
		if got, err := DecodeRecord(configMap); err == nil || !reflect.DeepEqual(got, Record{Name: "w1"}) || !IsRecord(configMap) {
			t.Errorf("%q must be a record that has only its name: got %+v, %v", text, got, err)
		}
	}
	if IsRecord(holding("ca.crt", "")) {
		t.Error("the namespace's kube-root-ca.crt passes for a record")
	}
}

func TestInfo(t *testing.T) {
	want := cluster().Info
	want.Keelson, want.Kubelet, want.Nodes = "v1", []byte(`{"maxPods":7}`), []Declared{{Name: "n1"}}
	if got, err := DecodeInfo(must(want.Encode())); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	later := holding("v1.json", `{"keelson":"v9","serviceCIDRs":["10.3.0.0/24"],"weather":"fine"}`)
	later.Data["v2.json"] = "anything"
	if got, err := DecodeInfo(later); err != nil || got.Keelson != "v9" {
		t.Errorf("a later build's ConfigMap: got %+v, %v", got, err)
	}
	for want, configMap := range map[string]*corev1.ConfigMap{
		"cluster's own version": holding("v2.json", "{}"), "damaged": holding("v1.json", "{"), "lacks": holding("v1.json", "{}"),
	} {
		if _, err := DecodeInfo(configMap); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABootstrapTokenCanHoldEveryGroup(t *testing.T) {
	upstream := regexp.MustCompile(`^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$`)
	for _, group := range []string{JoinGroup, RoleGroup(roster.ControlPlane), NodeGroup("n1.example.com")} {
		if !upstream.MatchString(group) {
			t.Errorf("the API server would refuse a token in %s", group)
		}
	}
}
