package kube_test

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/kube"
)

func TestFailoverOutlastsItsServerAndItsFiles(t *testing.T) {
	var stopping atomic.Bool
	var served atomic.Int32
	own := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if stopping.Load() {
			panic(http.ErrAbortHandler)
		}
	}))
	defer own.Close()
	other := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if served.Add(1); r.URL.Path == "/absent" {
			http.NotFound(w, r)
		}
	}))
	defer other.Close()
	ca := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	api, err := kube.NewFailover(&rest.Config{Host: own.URL, TLSClientConfig: rest.TLSClientConfig{CAFile: ca}})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(ca); err != nil {
		t.Fatal(err)
	}
	post := func(path string) error {
		return api.Do(t.Context(), func(ctx context.Context, server kube.Server) error {
			return server.CoreV1().RESTClient().Post().AbsPath(path).Do(ctx).Error()
		})
	}
	api.Learn([]string{other.Listener.Addr().String()})
	if err := post("/"); err != nil || served.Load() != 0 {
		t.Fatalf("while its own server answers: %v, and %d requests to the other", err, served.Load())
	}
	stopping.Store(true)
	if err := post("/"); err != nil || served.Load() != 1 {
		t.Fatalf("afterwards: %v, and %d requests to the other", err, served.Load())
	}
	if err := post("/absent"); !apierrors.IsNotFound(err) || served.Load() != 2 {
		t.Errorf("an answer was not final: %v, after %d requests", err, served.Load())
	}
}
