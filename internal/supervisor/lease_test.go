package supervisor

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/probe"
)

func TestOnlyThisHostsLeaseIsFreed(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	lease := func(holder string) string {
		return fmt.Sprintf(`{"metadata":{"resourceVersion":"7"},"spec":{"holderIdentity":%q,"unknown":1}}`, holder)
	}
	for _, test := range []struct {
		name, stored, wantPut string
		get, put              int
		wantError             bool
	}{
		{"ours", lease(host + "_uuid"), lease(""), 200, 200, false},
		{"ours, but just taken by another", lease(host + "_uuid"), lease(""), 200, 409, true},
		{"of a host with a longer name", lease(host + "2_uuid"), "", 200, 200, false},
		{"free", `{"spec":{}}`, "", 200, 200, false},
		{"not yet made", "", "", 404, 200, true},
		{"not a Lease", "<html>", "", 200, 200, true},
	} {
		var put []byte
		routes := http.NewServeMux()
		const path = " /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
		routes.HandleFunc("GET"+path, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.get)
			_, _ = io.WriteString(w, test.stored)
		})
		routes.HandleFunc("PUT"+path, func(w http.ResponseWriter, r *http.Request) {
			put, _ = io.ReadAll(r.Body)
			w.WriteHeader(test.put)
		})
		server := httptest.NewServer(routes)
		err := freeLease(t.Context(), probe.NewClient(probe.Trust{}), server.URL, component.Scheduler)
		server.Close()
		if (err != nil) != test.wantError || string(put) != test.wantPut {
			t.Errorf("%s: put %q with error %v, want %q", test.name, put, err, test.wantPut)
		}
	}
}
