package probe

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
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

func TestAConnectionLastsAsLongAsItsCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName, " ", r.RemoteAddr)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	write := func(path string, data []byte) {
		if err := durable.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	trust := Trust{CA: filepath.Join(t.TempDir(), "ca.crt"), Client: filepath.Join(t.TempDir(), "client.pem"), ServerName: loopback}
	write(trust.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	authority, key, client := must(pki.NewAuthority("ca", time.Now())), must(pki.NewKey()), NewClient(trust)
	defer client.CloseIdleConnections()
	ask := func() string { return string(must(client.Call(t.Context(), http.MethodGet, server.URL, nil))) }
	for _, name := range []string{"first", "renewed"} {
		cert := must(authority.Issue(pki.Request{CommonName: name, Client: true}, key, time.Now()))
		write(trust.Client, append(pki.EncodeCerts(cert), must(pki.EncodeKey(key))...))
		if one, another := ask(), ask(); one != another || !strings.HasPrefix(one, name) {
			t.Errorf("with the %s certificate, the server saw %q and then %q", name, one, another)
		}
	}
}
