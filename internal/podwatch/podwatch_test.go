package podwatch

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// servePod is an API server with one pod. It has no streaming lists.
func servePod(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusBadRequest)
	case query.Has("watch"):
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	default:
		_, _ = fmt.Fprint(w, `{"apiVersion":"v1","kind":"PodList","metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"web"}}]}`)
	}
}

func TestPodsOutlastTheAPIAndSilenceShowsIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(servePod))
	defer server.Close()
	client, err := corev1client.NewForConfig(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	w := New(client.RESTClient(), "n1", func(*corev1.Pod) bool { return true }, func() {})
	if _, known := w.Pods(); known || w.Silence() == 0 {
		t.Fatal("the API has said nothing yet")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { w.Run(ctx) })
	await := func(what string, holds func() bool) {
		for ; !holds(); time.Sleep(5 * time.Millisecond) {
			if ctx.Err() != nil {
				t.Fatal("timed out waiting for", what)
			}
		}
	}

	await("the watch", func() bool { return w.Silence() == 0 })
	_ = server.Listener.Close()
	server.CloseClientConnections()
	await("an unbroken silence", func() bool { return w.Silence() > 500*time.Millisecond })
	if pods, known := w.Pods(); !known || len(pods) != 1 {
		t.Fatalf("pods are %v, known %v", pods, known)
	}
}
