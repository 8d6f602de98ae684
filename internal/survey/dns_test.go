package survey

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

// table gives a name's addresses, and under "CNAME NAME" its canonical name.
type table map[string]string

func (r table) LookupNetIP(_ context.Context, _, host string) (addresses []netip.Addr, _ error) {
	for _, text := range strings.Fields(r[host]) {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	if addresses == nil {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return addresses, nil
}

func (r table) LookupCNAME(_ context.Context, host string) (string, error) {
	return cmp.Or(r["CNAME "+host], host), nil
}

func TestDNSWarnings(t *testing.T) {
	const manual, balanced, kept = "provider: manual", "provider: manual, loadBalancer: lb.test", "provider: rfc2136"
	made := []dnsrecords.Kept{{Name: "a.test", Records: dnsrecords.Set{dnsrecords.To("192.0.2.1")}}}
	for _, c := range []struct {
		dns      string
		resolver Resolver
		report   dnsrecords.Report
		want     string
	}{
		{dns: manual},
		{dns: manual, resolver: table{}, want: "(no such name); give a.test these DNS records, and no other address:\n    a.test. 30 IN A 192.0.2.1"},
		{dns: manual, resolver: table{"a.test.": "::ffff:192.0.2.1"}},
		{dns: manual, resolver: table{"a.test.": "192.0.2.1 192.0.2.9"}, want: "resolves to 192.0.2.1, 192.0.2.9"},
		{dns: balanced, resolver: table{"a.test.": "192.0.2.1", "lb.test.": "192.0.2.9"}, want: "a.test. 30 IN CNAME lb.test."},
		{dns: balanced, resolver: table{"a.test.": "192.0.2.9", "lb.test.": "192.0.2.9"}},
		{dns: balanced, resolver: table{"a.test.": "192.0.2.8", "lb.test.": "192.0.2.9", "CNAME a.test.": "x.test.", "CNAME lb.test.": "x.test."}},
		{dns: kept, want: "has yet to make the records of a.test"},
		{dns: kept, report: dnsrecords.Report{Names: made}},
		{dns: kept, report: dnsrecords.Report{Names: made, Troubles: []string{"a bad key"}}, want: "dns: a bad key"},
	} {
		cfg, err := config.Parse("c.yaml", []byte("{apiVersion: keelson.dev/v1, kind: Cluster, api: {endpoint: a.test, dns: {"+c.dns+"}}}"))
		if err != nil {
			t.Fatal(err)
		}
		surveyor := &Surveyor{client: fake.NewSimpleClientset(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: component.Namespace, Name: dnsrecords.ReportName},
			Data:       map[string]string{dnsrecords.ReportKey: dnsrecords.Encode(c.report)},
		})}
		warnings := status.Cluster{
			DNS:     surveyor.Resolving(c.resolver).readDNS(t.Context(), cfg),
			Servers: []roster.Server{{Name: "m", Address: netip.MustParseAddr("192.0.2.1"), Roles: []roster.Role{roster.ControlPlane}}},
		}.DNSWarnings()
		if (len(warnings) == 0) != (c.want == "") || !strings.Contains(fmt.Sprint(warnings), c.want) {
			t.Errorf("%+v: %v", c, warnings)
		}
	}
}
