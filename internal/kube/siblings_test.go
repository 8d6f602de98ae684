package kube

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestFailoverFromAServerThatIsAlreadyDown(t *testing.T) {
	down := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer down.Close()
	up := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer up.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: up.Certificate().Raw})
	raw := clientcmdapi.NewConfig()
	add := func(name, server, user string, ca []byte) {
		raw.Clusters[name] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: ca}
		raw.Contexts[name], raw.AuthInfos[user] = &clientcmdapi.Context{Cluster: name, AuthInfo: user}, &clientcmdapi.AuthInfo{}
	}
	post := func(timeout time.Duration) error {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := clientcmd.WriteToFile(*raw, path); err != nil {
			t.Fatal(err)
		}
		api, err := FailoverFrom(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		return api.Do(ctx, func(ctx context.Context, server Server) error {
			return server.CoreV1().RESTClient().Post().AbsPath("/").Do(ctx).Error()
		})
	}
	raw.CurrentContext = "n1"
	add("n1", down.URL, "admin@prod", ca)
	add("another user", up.URL, "admin@staging", ca)
	add("another CA", up.URL, "admin@prod", []byte("other"))
	if got := siblings(raw); !slices.Equal(got, []string{down.Listener.Addr().String()}) {
		t.Errorf("took %q for the same cluster", got)
	}
	if err := post(time.Second); err == nil || !strings.Contains(err.Error(), "--kubeconfig") {
		t.Errorf("with no other master: %v", err)
	}
	add("n2", up.URL, "admin@prod", ca)
	if err := post(time.Minute); err != nil {
		t.Error(err)
	}
}
