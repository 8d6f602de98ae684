package change

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

func TestPlanDNS(t *testing.T) {
	with := func(dns string) *config.Cluster {
		cfg, err := config.Parse("c.yaml", []byte("{apiVersion: keelson.dev/v1, kind: Cluster, api: {endpoint: a.test, dns: "+dns+"}}"))
		if err != nil {
			t.Fatal(err)
		}
		return cfg.Stored()
	}
	keyed, other := with("{provider: rfc2136, credentials: {content: 'k:AAAA'}}"), with("{provider: rfc2136, credentials: {content: 'k:BBBB'}}")
	secrets := []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "keelson-controller-file-0123456789"}, Data: map[string][]byte{"content": []byte("k:AAAA")}}}
	for _, c := range []struct {
		running, wanted *config.Cluster
		want            string
	}{
		{keyed, keyed, "refusals [] notes [] warnings []"},
		{keyed, other, "refusals [api.dns.credentials: no Secret"},
		{other, other, "refusals [] notes [api.dns.credentials: no Secret"},
		{keyed, with("null"), "notes [what rfc2136 holds for a.test stays"},
		{keyed, with("{provider: rfc2136}"), "until the Secret kube-system/keelson-dns exists"},
	} {
		p := &Plan{config: c.wanted}
		p.planDNS(t.Context(), c.running, secrets, status.Cluster{})
		if got := fmt.Sprintf("refusals %v notes %v warnings %v", p.Refusals, p.Notes, p.Warnings); !strings.Contains(got, c.want) {
			t.Errorf("%s, want %s", got, c.want)
		}
	}
}
