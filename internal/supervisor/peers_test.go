package supervisor

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"keelson.dev/keelson/internal/probe"
)

func TestABusyFollowerIsFoundBesideADeadOne(t *testing.T) {
	peer := func(delay time.Duration, status string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case <-time.After(delay):
				_, _ = fmt.Fprint(w, status)
			case <-r.Context().Done():
			}
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	var (
		dead    = peer(time.Hour, "")
		learner = peer(0, `{"header":{"member_id":"2"},"leader":"1","isLearner":true}`)
		astray  = peer(0, `{"header":{"member_id":"3"},"leader":"0"}`)
		busy    = peer(2*peerTimeout, `{"header":{"member_id":"4"},"leader":"1"}`)
	)
	m := member{client: probe.Client{Client: http.DefaultClient}}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	if id, err := m.firstFollower(ctx, "1", []string{dead, learner, astray, busy}); id != "4" || err != nil {
		t.Errorf("got %q, %v; want the busy follower", id, err)
	}
	if id, err := m.firstFollower(ctx, "1", []string{learner, astray}); err == nil {
		t.Errorf("got %q, which cannot take the lead", id)
	}
}
