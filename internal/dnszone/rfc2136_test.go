package dnszone

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"keelson.dev/keelson/internal/dnsrecords"
)

const (
	tsigSecret = "a2VlbHNvbi10ZXN0LWtleS1vZi0zMi1ieXRlcy1sb25n"
	tsigKey    = `key "keelson" { algorithm hmac-sha256; secret "` + tsigSecret + `"; };`
	// namedConf keeps BIND on loopback, and from sending anything of its own.
	namedConf = `
options {
	directory %q; pid-file none; session-keyfile none;
	listen-on port %d { 127.0.0.1; }; listen-on-v6 { none; };
	recursion no; notify no; dnssec-validation no; allow-transfer { 127.0.0.1; };
};
controls { };
` + tsigKey + `
zone "example.test" { type primary; file "example.test"; allow-update { key keelson; }; };
zone "narrow.test" {
	type primary; file "narrow.test";
	update-policy { grant keelson name api.narrow.test. A AAAA CNAME; grant keelson name _keelson.api.narrow.test. TXT; };
};
zone "fixed.test" { type primary; file "fixed.test"; };
`
	zoneFile = "$TTL 300\n@ SOA ns hostmaster 1 3600 600 86400 60\n@ NS ns\nns A 127.0.0.1\n"
)

// bind is a real BIND on loopback.
type bind struct{ address string }

func startBIND(t *testing.T) bind {
	program, err := exec.LookPath("named")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/named"); err != nil {
			t.Skip("this needs BIND's named")
		}
	}
	address := freeAddress(t)
	dir := t.TempDir()
	for name, content := range map[string]string{
		"named.conf":   fmt.Sprintf(namedConf, dir, address.Port),
		"example.test": zoneFile + "* A 192.0.2.200\n* TXT \"v=spf1 -all\"\n*.aliased CNAME elsewhere.test.\nsub NS ns.elsewhere.test.\n",
		"narrow.test":  zoneFile, "fixed.test": zoneFile,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var log strings.Builder
	named := exec.CommandContext(t.Context(), program, "-g", "-n", "1", "-c", filepath.Join(dir, "named.conf"))
	named.Stderr = &log
	if err := named.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() { _ = named.Wait(); close(ended) }()
	t.Cleanup(func() {
		if <-ended; t.Failed() {
			t.Log(log.String())
		}
	})
	client := dns.Client{Net: "tcp"}
	for _, zone := range []string{"example.test.", "narrow.test.", "fixed.test."} {
		for {
			if answer, _, err := client.Exchange(new(dns.Msg).SetQuestion(zone, dns.TypeSOA), address.String()); err == nil && answer.Authoritative {
				break
			}
			select {
			case <-ended:
				// AppArmor confines Debian's and Ubuntu's build to its own directories.
				if strings.Contains(log.String(), "permission denied") {
					t.Skip("named may not read a temporary directory")
				}
				t.Fatal("named has ended")
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	return bind{address.String()}
}

func freeAddress(t *testing.T) *net.TCPAddr {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr)
}

func (b bind) open(t *testing.T, settings dnsrecords.Settings) Provider {
	settings.Provider, settings.Server = dnsrecords.RFC2136, b.address
	return mustOpen(t, settings, map[string]string{"key": tsigKey})
}

func (b bind) add(t *testing.T, lines ...string) {
	m := new(dns.Msg).SetUpdate("example.test.")
	for _, line := range lines {
		rr, err := dns.NewRR(line)
		if err != nil {
			t.Fatal(err)
		}
		m.Insert([]dns.RR{rr})
	}
	client := dns.Client{Net: "tcp", TsigSecret: map[string]string{"keelson.": tsigSecret}}
	if answer, _, err := client.Exchange(m.SetTsig("keelson.", dns.HmacSHA256, fudge, time.Now().Unix()), b.address); err != nil || answer.Rcode != dns.RcodeSuccess {
		t.Fatal(answer, err)
	}
}

func (b bind) lines(t *testing.T) (lines []string) {
	envelopes, err := new(dns.Transfer).In(new(dns.Msg).SetAxfr("example.test."), b.address)
	if err != nil {
		t.Fatal(err)
	}
	for envelope := range envelopes {
		if envelope.Error != nil {
			t.Fatal(envelope.Error)
		}
		for _, rr := range envelope.RR {
			lines = append(lines, strings.ReplaceAll(strings.Replace(rr.String(), "\tIN\t", "\t", 1), "\t", " "))
		}
	}
	return lines
}

func TestRFC2136(t *testing.T) {
	b := startBIND(t)
	testProvider(t, b)

	t.Run("below a wildcard CNAME", func(t *testing.T) {
		s := newStory(t, b, "api.aliased")
		s.keep("192.0.2.1")
		s.holds("30 A 192.0.2.1")
	})
	t.Run("a new leader finds the zone of an alias", func(t *testing.T) {
		newStory(t, b, "alias").keep("ns.fixed.test")
		s := newStory(t, b, "alias")
		s.keep("192.0.2.1")
		s.holds("30 A 192.0.2.1")
	})
	t.Run("the least rights", func(t *testing.T) {
		s := newStory(t, b, "")
		s.name.Name = "api.narrow.test"
		for _, target := range []string{"192.0.2.1", "2001:db8::1", "lb.narrow.test"} {
			s.keep(target)
			s.troubled("")
		}
		if !s.name.Release(t.Context(), s.now) {
			t.Error(s.name.failure)
		}
	})
	t.Run("the primary is found", func(t *testing.T) {
		provider := mustOpen(t, dnsrecords.Settings{Provider: dnsrecords.RFC2136}, map[string]string{"key": tsigKey}).(*rfc2136)
		provider.resolvers = func() ([]string, error) { return []string{b.address}, nil }
		if got, err := provider.locate(t.Context(), "api.deep.narrow.test"); got != (place{"ns.narrow.test:53", "narrow.test"}) {
			t.Errorf("%+v, %v", got, err)
		}
	})
	for want, c := range map[string]struct{ name, zone, server, key string }{
		"BADSIG":                            {"api.example.test", "", b.address, "keelson:AAAA"},
		"BADKEY":                            {"api.example.test", "example.test", b.address, "other:" + tsigSecret},
		"refuses updates":                   {"api.fixed.test", "", b.address, tsigKey},
		"by the key keelson":                {"other.narrow.test", "", b.address, tsigKey},
		"does not answer for api.else.test": {"api.else.test", "", b.address, tsigKey},
		"does not answer for api.sub":       {"api.sub.example.test", "example.test", b.address, tsigKey},
		"not the primary server":            {"api.x.narrow.test", "x.narrow.test", b.address, tsigKey},
		"TCP: connect: connection refused":  {"api.example.test", "", freeAddress(t).String(), tsigKey},
	} {
		t.Run(want, func(t *testing.T) {
			s := newStory(t, b, "")
			s.name.Name = c.name
			s.name.Provider = mustOpen(t, dnsrecords.Settings{Provider: dnsrecords.RFC2136, Server: c.server, Zone: c.zone}, map[string]string{"key": c.key})
			for range patience {
				s.keep("192.0.2.1")
			}
			first := s.troubled(want)
			s.keep("192.0.2.1")
			s.troubled(first)
		})
	}
}
