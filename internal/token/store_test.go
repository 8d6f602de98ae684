package token

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

func TestStoreBeforeTheControllerHasPublished(t *testing.T) {
	authority, err := pki.NewAuthority("test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	master := []roster.Role{roster.ControlPlane}
	servers, err := roster.Encode([]roster.Server{
		{Name: "n1", Address: netip.MustParseAddr("192.0.2.11"), Roles: master},
		{Name: "n2", Address: netip.MustParseAddr("192.0.2.12"), Roles: master, Phase: roster.Leaving},
	})
	if err != nil {
		t.Fatal(err)
	}
	in := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: component.Namespace, Name: name}
	}
	store := Store{Client: fake.NewClientset(servers,
		&corev1.ConfigMap{ObjectMeta: in(rootCA), Data: map[string]string{"ca.crt": string(pki.EncodeCerts(authority.Cert))}},
		&corev1.Secret{ObjectMeta: in("bootstrap-token-others"), Type: corev1.SecretTypeBootstrapToken},
	).CoreV1()}

	invitation, err := store.Create(t.Context(), "api", "n3.example", time.Now().Add(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"bootstrap", "join", "192.0.2.11:6443", "--token", invitation.Token, "--node-name", "n3.example"}; !slices.Equal(invitation.Command(), want) {
		t.Errorf("got %q", invitation.Command())
	}
	made, err := Parse(invitation.Token)
	if err != nil || made.Cluster != pki.Fingerprint(authority.Cert) {
		t.Errorf("the token pins %q: %v", made.Cluster, err)
	}
	for group := range strings.SplitSeq(string(secretOf(made, "n3.example").Data["auth-extra-groups"]), ",") {
		if err := bootstraputil.ValidateBootstrapGroupName(group); err != nil {
			t.Errorf("an API server would refuse the token: %v", err)
		}
	}
	if listed, err := store.List(t.Context()); err != nil || !slices.Equal(listed, []Entry{invitation.Entry}) {
		t.Errorf("listed %v, %v", listed, err)
	}
	if _, err := store.Delete(t.Context(), "others"); err == nil {
		t.Error("deleted a bootstrap token that is no join token")
	}
	if _, err := store.Delete(t.Context(), made.ID); err != nil {
		t.Error(err)
	}
	if listed, err := store.List(t.Context()); err != nil || len(listed) > 0 {
		t.Errorf("listed %v, %v", listed, err)
	}
}
