package discovery

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/token"
	"keelson.dev/keelson/pkg/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// api is an API server on loopback that accepts one token.
type api struct {
	address string
	// sawSecret says that a request came with credentials, and unpublished for how many more the Info is missing.
	sawSecret   atomic.Bool
	unpublished atomic.Int32
}

// serve has signer certify the name, and shows shown as the CA.
func serve(t *testing.T, signer, shown *pki.Authority, name string, accepted token.Token) *api {
	t.Helper()
	a, key := &api{}, must(pki.NewKey())
	cert := must(signer.Issue(pki.Request{CommonName: "kube-apiserver", Names: []string{name}, Server: true}, key, time.Now()))
	configMaps := map[string]*corev1.ConfigMap{
		admission.InfoName:   must(admission.Info{Keelson: "v9", ServiceCIDRs: []netip.Prefix{netip.MustParsePrefix("10.3.0.0/24")}}.Encode()),
		roster.ConfigMapName: must(roster.Encode([]roster.Server{{Name: "n1", Address: netip.MustParseAddr("192.0.2.11"), Roles: []roster.Role{roster.ControlPlane}}})),
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		given := r.Header.Get("Authorization")
		if given != "" {
			a.sawSecret.Store(true)
		}
		switch {
		case given != "Bearer "+accepted.Bearer():
			w.WriteHeader(http.StatusUnauthorized)
		case a.unpublished.Add(-1) >= 0:
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(configMaps[path.Base(r.URL.Path)])
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert.Raw, shown.Cert.Raw}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	a.address = server.Listener.Addr().String()
	return a
}

func cluster() (*pki.Authority, token.Token) {
	ca := must(pki.NewAuthority("kubernetes", time.Now()))
	return ca, must(token.New(pki.Fingerprint(ca.Cert), token.Worker, time.Now().Add(2*time.Hour)))
}

func TestFindsANewClusterAmongWrongAddresses(t *testing.T) {
	ca, good := cluster()
	other, _ := cluster()
	right, wrong := serve(t, ca, ca, serverName, good), serve(t, other, other, serverName, good)
	right.unpublished.Store(2)
	found, err := Search{Addresses: []string{wrong.address, right.address}, Fingerprint: good.Cluster, Token: &good}.Find(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if found.Address != right.address || !found.CA.Equal(ca.Cert) || found.Info.Keelson != "v9" || len(found.Servers) != 1 {
		t.Errorf("found %+v", found)
	}
	if wrong.sawSecret.Load() {
		t.Error("another cluster was sent the token")
	}
}

func TestFailuresNameTheirCauseInSeconds(t *testing.T) {
	ca, good := cluster()
	other, unknown := cluster()
	old := good
	old.Expires = time.Now().Add(-time.Minute)
	for name, c := range map[string]struct {
		signer, shown *pki.Authority
		certified     string
		token         token.Token
		clock         time.Duration
		want          string
		sendsSecret   bool
	}{
		"another CA":            {other, other, serverName, good, 0, "wrong CA", false},
		"the CA is only shown":  {other, ca, serverName, good, 0, "no API server's certificate", false},
		"another kind of leaf":  {ca, ca, "kube-scheduler", good, 0, "no API server's certificate", false},
		"expired":               {ca, ca, serverName, old, 0, "expired at", false},
		"deleted":               {ca, ca, serverName, unknown, 0, "does not accept the token", true},
		"clock ahead":           {ca, ca, serverName, good, time.Hour, "ahead of the cluster's", false},
		"clock before the CA":   {ca, ca, serverName, good, -1000 * time.Hour, "behind the cluster's", false},
		"clock after the token": {ca, ca, serverName, good, 3 * time.Hour, "clock", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, began := serve(t, c.signer, c.shown, c.certified, good), time.Now()
			_, err := Search{
				Addresses: []string{server.address}, Fingerprint: good.Cluster, Token: &c.token,
				now: func() time.Time { return time.Now().Add(c.clock) },
			}.Find(t.Context())
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), c.token.Secret) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if took := time.Since(began); took > 15*time.Second || server.sawSecret.Load() != c.sendsSecret {
				t.Errorf("took %s; sent the secret: %t", took, server.sawSecret.Load())
			}
		})
	}
}

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses([]string{"192.0.2.11", " 192.0.2.11:6443", "2001:db8::1", "[2001:db8::2]:443", "https://api.example.com/"})
	if want := []string{"192.0.2.11:6443", "[2001:db8::1]:6443", "[2001:db8::2]:443", "api.example.com:6443"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"", "n1:0", "n1:70000", "n1:", "http://n1", "two words"} {
		if got, err := ParseAddresses([]string{bad}); err == nil {
			t.Errorf("%q passed as %q", bad, got)
		}
	}
}
