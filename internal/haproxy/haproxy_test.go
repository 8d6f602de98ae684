package haproxy

import (
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/pkg/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestConfig(t *testing.T) {
	four := []Server{At("n2.example.com", netip.MustParseAddr("192.0.2.12")), At("007", netip.MustParseAddr("192.0.2.11"))}
	six := []Server{At("n1", netip.MustParseAddr("2001:db8::11"))}
	ca, pem := must(pki.NewAuthority("ca", time.Now())), filepath.Join(t.TempDir(), `it's a "$HOME" #\.pem`)
	if err := durable.WriteFile(pem, append(pki.EncodeCerts(ca.Cert), must(pki.EncodeKey(ca.Key))...), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		Cluster
		Options
		want []string
	}{
		"plain":        {Cluster{Servers: four}, Options{}, []string{"bind :6443\n", "007 192.0.2.11:6443 check check-ssl verify none\n    server n2.example.com", "200,401"}},
		"IPv6":         {Cluster{Endpoint: "api.test:443", Servers: six}, Options{User: "root"}, []string{"bind [::]:443 v4v6\n", "n1 [2001:db8::11]:6443 ", "user root"}},
		"dual-stack":   {Cluster{Servers: four, IPv6: true}, Options{}, []string{"bind [::]:6443 v4v6\n"}},
		"binds":        {Cluster{Servers: four}, Options{Binds: []string{"192.0.2.1:1", "2", ":2", "[2001:db8::1]:3"}}, []string{"bind 192.0.2.1:1\n    bind :2\n    bind [2001:db8::1]:3\n"}},
		"certificates": {Cluster{Servers: four}, Options{CAFile: pem, ClientFile: pem}, []string{"verify required", " crt '", "status 200\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			text := must(Config(c.Cluster, c.Options))
			for _, want := range c.want {
				if !strings.Contains(text, want) {
					t.Errorf("want %q in:\n%s", want, text)
				}
			}
			t.Run("checked by HAProxy", func(t *testing.T) {
				if _, err := exec.LookPath("haproxy"); err != nil {
					t.Skip("haproxy is not installed; the scenario TestEndpoint uses the lab's")
				}
				// -dW makes a warning an error.
				check := exec.CommandContext(t.Context(), "haproxy", "-c", "-dW", "-f", "/dev/stdin")
				check.Stdin = strings.NewReader(text)
				if output, err := check.CombinedOutput(); err != nil {
					t.Errorf("%v\n%s\n%s", err, output, text)
				}
			})
		})
	}
}

func TestBadOptions(t *testing.T) {
	for _, o := range []Options{
		{Binds: []string{"0"}}, {Binds: []string{"70000"}}, {Binds: []string{"192.0.2.1"}}, {Binds: []string{"lb:443"}}, {Binds: []string{""}},
		{Binds: []string{"[fe80::1%a b]:443"}}, {User: "a\nb"}, {CAFile: "a\nb"}, {ClientFile: "\r"},
	} {
		if o.Check() == nil {
			t.Errorf("%+v passed", o)
		}
	}
}
