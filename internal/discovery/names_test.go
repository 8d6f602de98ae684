package discovery

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/dnstest"
)

func TestWaitsForAName(t *testing.T) {
	ca, good := cluster()
	_, unknown := cluster()
	server := serve(t, ca, ca, serverName, good)
	_, port, _ := net.SplitHostPort(server.address)
	name := "api.test:" + port
	search := func(t *testing.T, addresses ...string) (Search, *dnstest.Server) {
		t.Parallel()
		dns := dnstest.Start(t)
		return Search{Addresses: addresses, Fingerprint: good.Cluster, Token: &good, AwaitsNames: true, resolver: dns.Resolver()}, dns
	}
	t.Run("until its records exist, though every other address is given up", func(t *testing.T) {
		s, dns := search(t, "127.0.0.2:"+port, name)
		began := time.Now()
		s.Waiting = func(text string) {
			if strings.Contains(text, "waiting for "+name+" to resolve") && time.Since(began) > answerLimit+time.Second {
				dns.Set("127.0.0.1")
			}
		}
		if found, err := s.Find(t.Context()); err != nil || found.Address != name {
			t.Errorf("got %+v, %v", found, err)
		}
	})
	t.Run("and finds the one record that leads somewhere", func(t *testing.T) {
		s, dns := search(t, name)
		records := []string{"127.0.0.3", "127.0.0.4", "127.0.0.5"}
		for _, record := range records {
			// It takes connections and says nothing, like a machine that hangs.
			mute := must(net.Listen("tcp", record+":"+port))
			defer mute.Close()
		}
		dns.Set(append(records, "127.0.0.1")...)
		if found, err := s.Find(t.Context()); err != nil || found.Address != name {
			t.Errorf("got %+v, %v", found, err)
		}
	})
	t.Run("not after another address has refused", func(t *testing.T) {
		s, _ := search(t, name, server.address)
		s.Token = &unknown
		if _, err := s.Find(t.Context()); err == nil || !strings.Contains(err.Error(), "does not accept the token") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("within the timeout", func(t *testing.T) {
		s, _ := search(t, name)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s.Waiting = func(string) { cancel() }
		if _, err := s.Find(ctx); err == nil || !strings.Contains(err.Error(), name+": it has no DNS records") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("only if asked", func(t *testing.T) {
		s, _ := search(t, name)
		s.AwaitsNames = false
		if _, err := s.Find(t.Context()); err == nil || !strings.Contains(err.Error(), "no DNS records") {
			t.Errorf("got %v", err)
		}
	})
}
