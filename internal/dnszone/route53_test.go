package dnszone

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/dnsrecords"
)

// route53Zone is the stand-in with one hosted zone, among others whose names sort around it.
type route53Zone struct {
	*standIn
	zone *hostedZone
}

func newRoute53Zone(t *testing.T) route53Zone {
	zone := &hostedZone{ID: "/hostedzone/Z2", Name: "example.test."}
	z := route53Zone{newStandIn(t, &hostedZone{ID: "/hostedzone/Z1", Name: "a.test."}, zone, &hostedZone{ID: "/hostedzone/Z3", Name: "z.example.test."}), zone}
	z.add(t, "*.example.test. 300 A 192.0.2.200", "zz.example.test. 300 A 192.0.2.201")
	return z
}

func (z route53Zone) open(t *testing.T, settings dnsrecords.Settings) Provider {
	settings.Provider, settings.Endpoint = dnsrecords.Route53, z.url
	return mustOpen(t, settings, map[string]string{"AWS_ACCESS_KEY_ID": awsID, "AWS_SECRET_ACCESS_KEY": awsSecret})
}

func (z route53Zone) add(_ *testing.T, lines ...string) {
	z.with(func() {
		for _, line := range lines {
			f := strings.SplitN(line, " ", 4)
			ttl, _ := strconv.Atoi(f[1])
			set := recordSet{Name: f[0], Type: f[2]}
			if i := slices.IndexFunc(z.zone.sets, func(other recordSet) bool { return other.key() == set.key() }); i >= 0 {
				set, z.zone.sets = z.zone.sets[i], slices.Concat(z.zone.sets[:i], z.zone.sets[i+1:])
			}
			set.TTL, set.Records = ttl, append(set.Records, recordValue{f[3]})
			z.zone.sets = append(z.zone.sets, set)
		}
	})
}

func (z route53Zone) lines(*testing.T) (lines []string) {
	z.with(func() {
		for _, set := range z.zone.sets {
			for _, value := range set.values() {
				lines = append(lines, fmt.Sprint(set.Name, " ", set.TTL, " ", set.Type, " ", value))
			}
		}
	})
	return lines
}

func TestRoute53(t *testing.T) { testProvider(t, newRoute53Zone(t)) }

func TestRoute53ChoosesTheHostedZone(t *testing.T) {
	z := newRoute53Zone(t)
	z.zones = append(z.zones, &hostedZone{ID: "/hostedzone/Z4", Name: "example.test.", Private: true})
	for _, c := range []struct {
		settings dnsrecords.Settings
		want     string
	}{
		{dnsrecords.Settings{Name: "api.example.test"}, "Z2, Z4 are all named example.test"},
		{dnsrecords.Settings{Name: "api.example.test", Visibility: "public"}, "Z2"},
		{dnsrecords.Settings{Name: "api.example.test", Visibility: "private"}, "Z4"},
		{dnsrecords.Settings{Name: "api.example.test", HostedZoneID: "Z4"}, "Z4"},
		{dnsrecords.Settings{Name: "api.z.example.test"}, "Z3"},
		{dnsrecords.Settings{Name: "api.z.example.test", Zone: "example.test", Visibility: "public"}, "Z2"},
		{dnsrecords.Settings{Name: "api.example.test", HostedZoneID: "Z1"}, "is a.test, which does not contain api.example.test"},
		{dnsrecords.Settings{Name: "api.example.test", HostedZoneID: "Z9"}, "NoSuchHostedZone"},
		{dnsrecords.Settings{Name: "api.a.test", Visibility: "private"}, "no private hosted zone named api.a.test or a.test or test"},
	} {
		got, err := z.open(t, c.settings).(*route53).zoneOf(t.Context(), c.settings.Name)
		if got != c.want && (err == nil || len(c.want) == 2 || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: %q, %v; want %s", c.settings, got, err, c.want)
		}
	}
}

func TestRoute53LeavesAliasesAndPoliciesAlone(t *testing.T) {
	z := newRoute53Zone(t)
	weighted := func(id string) recordSet {
		return recordSet{Name: "weighted.example.test.", Type: "A", SetIdentifier: id, TTL: 60, Records: []recordValue{{"192.0.2.9"}}}
	}
	z.zone.sets = append(z.zone.sets, weighted("a"), weighted("b"), weighted("c"), recordSet{Name: "alias.example.test.", Type: "A", AliasTarget: &aliasTarget{"lb.test."}})
	for _, label := range []string{"weighted", "alias"} {
		s := newStory(t, z, label)
		s.keep("192.0.2.1")
		s.troubled("an alias or a routing policy")
	}
}

func TestRoute53Throttles(t *testing.T) {
	t.Parallel()
	z := newRoute53Zone(t)
	z.throttled, z.busy = 1, 1
	s := newStory(t, z, "api")
	s.keep("192.0.2.1")
	s.holds("30 A 192.0.2.1")

	z.with(func() { z.throttled = 1000 })
	s.keep("192.0.2.2")
	if trouble, known := s.name.Trouble(); known {
		t.Errorf("one failure is already known as %q", trouble)
	}
	s.keep("192.0.2.2")
	s.troubled("Throttling: Rate exceeded")
	z.with(func() { z.throttled = 0 })
	s.keep("192.0.2.2")
	s.holds("30 A 192.0.2.2")
	s.troubled("")
}

func TestRoute53IsAskedSeldom(t *testing.T) {
	z := newRoute53Zone(t)
	z.pageLimit = 100
	s := newStory(t, z, "api")
	inAnHour := func() (requests int) {
		z.with(func() { z.requests = 0 })
		for range 3600 {
			s.keepAfter(time.Second, "192.0.2.1")
		}
		z.with(func() { requests = z.requests })
		return requests
	}
	s.keep("192.0.2.1")
	if got := inAnHour(); got == 0 || got > 24 {
		t.Errorf("%d requests in an hour with nothing to do", got)
	}
	s.keepAfter(0, "192.0.2.2")
	s.holds("30 A 192.0.2.2")

	s.name.Provider = mustOpen(t, dnsrecords.Settings{Provider: dnsrecords.Route53, Endpoint: z.url}, map[string]string{"file": "aws_access_key_id=A\naws_secret_access_key=B"})
	if got := inAnHour(); got > 70 {
		t.Errorf("%d requests in an hour with a wrong key", got)
	}
	s.troubled("InvalidClientTokenId")
}

func TestRoute53ChecksTheSignature(t *testing.T) {
	z := newRoute53Zone(t)
	provider := mustOpen(t, dnsrecords.Settings{Provider: dnsrecords.Route53, Endpoint: z.url},
		map[string]string{"file": "aws_access_key_id=" + awsID + "\naws_secret_access_key=wrong\naws_session_token=hidden"})
	_, first := provider.Read(t.Context(), "api.example.test")
	_, second := provider.Read(t.Context(), "api.example.test")
	if first == nil || !strings.Contains(first.Error(), "SignatureDoesNotMatch") || strings.Contains(first.Error(), "hidden") || fmt.Sprint(second) != first.Error() {
		t.Errorf("%v\n%v", first, second)
	}
}

func TestRoute53KeepsASpelling(t *testing.T) {
	z := newRoute53Zone(t)
	s := newStory(t, z, "api")
	s.keep("2001:db8::1")
	z.add(t, "api.example.test. 30 AAAA 2001:DB8:0:0:0:0:0:9")
	s.keep("2001:db8::2")
	s.holds("30 AAAA 2001:DB8:0:0:0:0:0:9", "30 AAAA 2001:db8::2")
}
