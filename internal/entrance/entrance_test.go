package entrance

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/dnstest"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

func TestFollowerNeverLeavesAWayThatWorks(t *testing.T) {
	var records map[string][]string
	var alive []string
	f := Follower{
		Resolve: func(_ context.Context, endpoint string) ([]string, error) {
			if len(records[endpoint]) == 0 {
				return nil, errors.New("no records")
			}
			return records[endpoint], nil
		},
		Answers: func(_ context.Context, addresses []string) error {
			if !slices.ContainsFunc(addresses, func(a string) bool { return slices.Contains(alive, a) }) {
				return errors.New("silence")
			}
			return nil
		},
	}
	var state State
	now := time.Now()
	for _, step := range []struct {
		what, wanted, old, fresh, alive string
		later                           time.Duration
		want, problem                   string
	}{
		{"no records yet", "old", "", "", "master", 0, " []", "no records"},
		{"nothing behind them", "old", "a b", "", "master", 0, " []", "silence"},
		{"one of two answers", "old", "a b", "", "master b", 0, "old [a b]", ""},
		{"the name server fails", "old", "", "", "b", time.Hour, "old [a b]", ""},
		{"records that lead nowhere", "old", "c", "", "b", 0, "old [a b]", ""},
		{"and go on doing so", "old", "c", "", "b", time.Hour, "old [a b]", ""},
		{"the earlier ones return", "old", "a b", "", "b", 0, "old [a b]", ""},
		{"new records work", "old", "b c", "", "b c", 0, "old [a b c]", ""},
		{"an answer leaves out another", "old", "a c", "", "a b c", linger / 2, "old [a b c]", ""},
		{"one stays away", "old", "a c", "", "a b c", linger, "old [a c]", ""},
		{"a new endpoint is dead, and the old one's records move on", "new", "a c d", "x", "a d", 0, "old [a c d]", "silence"},
		{"it comes to life", "new", "a c d", "x", "a x", 0, "new [x]", ""},
		{"the masters are barred", "", "", "x", "x", 0, "new [x]", "own address"},
		{"and then open", "", "", "x", "x master", 0, " []", ""},
	} {
		records = map[string][]string{"old": strings.Fields(step.old), "new": strings.Fields(step.fresh)}
		alive, now = strings.Fields(step.alive), now.Add(step.later)
		state = f.Next(t.Context(), state, step.wanted, []string{"master"}, now)
		if got := fmt.Sprint(state.Endpoint, " ", state.Addresses); got != step.want || !strings.Contains(state.Problem, step.problem) || step.problem == "" && state.Problem != "" {
			t.Fatalf("%s: got %+v, want %q with the problem %q", step.what, state, step.want, step.problem)
		}
	}
}

func TestResolverReadsTheHostsFilesAfresh(t *testing.T) {
	dns, dir := dnstest.Start(t), t.TempDir()
	r := Resolver{HostFile: func(name string) string { return filepath.Join(dir, filepath.Base(name)) }, dnsPort: dns.Address.Port()}
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(endpoint, want string) {
		t.Helper()
		addresses, err := r.Resolve(t.Context(), endpoint)
		if got := fmt.Sprint(addresses, err); got != want {
			t.Errorf("%s: got %s, want %s", endpoint, got, want)
		}
	}
	// Nothing listens at the first.
	write("resolv.conf", "# nameserver 127.0.0.3\nnameserver 127.0.0.2\nnameserver 127.0.0.1\n")
	expect("api.test:443", "[] api.test has no DNS records")
	dns.Set("192.0.2.2", "2001:db8::1", "192.0.2.1")
	expect("api.test:443", "[192.0.2.1:443 192.0.2.2:443 [2001:db8::1]:443] <nil>")
	write("hosts", "192.0.2.7 other.test # api.test\n192.0.2.8\tlb API.test\r\n")
	expect("api.test:443", "[192.0.2.8:443] <nil>")
	expect("[2001:db8::2]:6443", "[[2001:db8::2]:6443] <nil>")
	expect("127.0.0.1:6444", "[] 127.0.0.1:6444 is the node's own proxy")
	write("resolv.conf", "nameserver 127.0.0.2\n")
	expect("next.test:443", "[] no name server answers for next.test")
}

func TestOnlyAReadyServerOfTheClusterAnswers(t *testing.T) {
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	serve := func(code int) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		trust.RootCAs.AddCert(server.Certificate())
		return server.Listener.Addr().String()
	}
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ready, closed, unready, mute := serve(http.StatusOK), serve(http.StatusUnauthorized), serve(http.StatusInternalServerError), silent.Addr().String()
	for _, c := range []struct {
		trust     *tls.Config
		addresses []string
		want      string
	}{
		{trust, []string{mute, unready, ready}, "<nil>"},
		{trust, []string{closed}, "<nil>"},
		{trust, []string{unready}, "not ready"},
		{trust, []string{mute}, "does not answer"},
		{trust, nil, "no address"},
		{&tls.Config{RootCAs: x509.NewCertPool()}, []string{ready}, "must pass TLS through"},
	} {
		if err := AnyAnswers(t.Context(), c.trust, c.addresses); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %q", c.addresses, err, c.want)
		}
	}
}

func TestAServerIgnoresTheFile(t *testing.T) {
	root := layout.Root(t.TempDir())
	if err := File(root).Write(State{Endpoint: "api.test:443"}); err != nil {
		t.Fatal(err)
	}
	if InUse(root, nodestate.Node{}).Endpoint != "" || InUse(root, nodestate.Node{Components: nodestate.WorkerComponents()}).Endpoint == "" {
		t.Error("want the endpoint on a worker, and only there")
	}
}
