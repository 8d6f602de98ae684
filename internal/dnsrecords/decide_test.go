package dnsrecords

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

const name = "api.example.com"

func set(targets string) Set {
	var records []Record
	for _, target := range strings.Fields(targets) {
		records = append(records, To(target))
	}
	return SetOf(records...)
}

func state(records Set, ttl int, claims ...Text) State {
	s := State{Records: records, TTL: map[Type]int{}, Claims: claims}
	for _, r := range records {
		s.TTL[r.Type] = ttl
	}
	return s
}

func claimOf(cluster, targets string) Text { return claim{cluster, set(targets)}.text() }

func TestDecide(t *testing.T) {
	with := func(s State, change func(*State)) State { change(&s); return s }
	ours := state(set("192.0.2.1"), 30, claimOf("us", "192.0.2.1"))
	for what, c := range map[string]struct {
		seen State
		// after is "-" for no change.
		want, after, obstacle string
	}{
		"a free name":           {State{}, "192.0.2.1 2001:db8::1", "192.0.2.1 2001:db8::1", ""},
		"nothing to do":         {ours, "192.0.2.1", "-", ""},
		"no server is ready":    {ours, "", "-", ""},
		"to a CNAME":            {ours, "lb.example.com", "lb.example.com", ""},
		"from a CNAME":          {state(set("lb.example.com"), 30, claimOf("us", "lb.example.com")), "192.0.2.1", "192.0.2.1", ""},
		"a new TTL":             {state(set("192.0.2.1"), 60, claimOf("us", "192.0.2.1")), "192.0.2.1", "192.0.2.1", ""},
		"somebody deleted ours": {state(nil, 0, claimOf("us", "192.0.2.1")), "192.0.2.1", "192.0.2.1", ""},
		"a name in use":         {state(set("192.0.2.9"), 30), "192.0.2.1", "-", `_keelson.api.example.com. TXT "keelson/v1 cluster=us A=192.0.2.9"`},
		"the same by hand":      {state(set("192.0.2.1"), 30), "192.0.2.1", "-", "did not make"},
		"another cluster's":     {state(nil, 0, claimOf("them", "")), "192.0.2.1", "-", `another cluster, "them"`},
		"a later version":       {state(nil, 0, Text{"keelson/v2 cluster=us"}), "192.0.2.1", "-", "TXT records"},
		"a later word":          {state(nil, 0, Text{"keelson/v1 cluster=us new=1"}), "192.0.2.1", "192.0.2.1", ""},
		"an empty text":         {state(nil, 0, Text{""}), "192.0.2.1", "-", "TXT records"},
		"a second text":         {state(nil, 0, claimOf("us", ""), Text{"hello"}), "192.0.2.1", "-", "TXT records"},
		"an alias":              {State{Opaque: []string{"an alias"}}, "192.0.2.1", "-", "an alias"},
		"one beside ours":       {state(set("192.0.2.1 192.0.2.9"), 30, claimOf("us", "192.0.2.1")), "192.0.2.2", "192.0.2.2 192.0.2.9", "also has A 192.0.2.9"},
		"one against a CNAME":   {state(set("192.0.2.1 192.0.2.9"), 30, claimOf("us", "192.0.2.1")), "lb.example.com", "-", "must be alone"},
		"a CNAME in our place":  {state(set("other.example.com"), 30, claimOf("us", "192.0.2.1")), "192.0.2.1", "-", "CNAME other.example.com"},
		"MX beside addresses":   {State{Others: []string{"MX"}}, "192.0.2.1", "192.0.2.1", ""},
		"MX against a CNAME":    {with(ours, func(s *State) { s.Others = []string{"MX"} }), "lb.example.com", "-", "has MX"},
	} {
		change, obstacle := Decide(Goal{name, "us", set(c.want), 30}, c.seen)
		if (change == nil) != (c.after == "-") || change != nil && !slices.Equal(change.To.Records, set(c.after)) {
			t.Errorf("%s: the change is %+v, want %s", what, change, c.after)
		}
		if (obstacle == "") != (c.obstacle == "") || !strings.Contains(obstacle, c.obstacle) {
			t.Errorf("%s: the obstacle is %q, want %q", what, obstacle, c.obstacle)
		}
	}
}

// TestPromisesInEveryState tries every zone, claim and goal that five records can make.
func TestPromisesInEveryState(t *testing.T) {
	sets := []Set{set("lb.example.com"), set("other.example.com")}
	addresses := set("192.0.2.1 192.0.2.2 2001:db8::1")
	for bits := range 1 << len(addresses) {
		sets = append(sets, addresses.where(func(r Record) bool { return bits>>slices.Index(addresses, r)&1 == 1 }))
	}
	changes := 0
	for _, records := range sets {
		for _, claimed := range sets {
			for _, holder := range []string{"", "us", "them"} {
				for _, others := range [][]string{nil, {"MX"}} {
					seen, foreign := state(records, 300), records
					if seen.Others = others; holder != "" {
						seen.Claims = []Text{claim{holder, claimed}.text()}
					}
					if holder == "us" {
						foreign = records.Without(claimed)
					}
					leavesAlone := func(change *Change) {
						t.Helper()
						if holder == "them" || holder == "" && len(records) > 0 || !slices.Equal(change.To.Records.Without(change.To.Owned("us")), foreign) ||
							slices.ContainsFunc(foreign, func(r Record) bool { return change.To.TTL[r.Type] != 300 }) {
							t.Fatalf("what is not ours changes: %+v", change)
						}
					}
					if change := Release("us", seen); change != nil {
						if leavesAlone(change); len(change.To.Claims) > 0 || !slices.Equal(change.To.Records, foreign) {
							t.Fatalf("a release leaves something behind: %+v", change)
						}
					} else if holder == "us" {
						t.Fatalf("no release of %+v", seen)
					}
					for _, wanted := range sets {
						goal := Goal{name, "us", wanted, 30}
						change, obstacle := Decide(goal, seen)
						if len(foreign) > 0 && obstacle == "" {
							t.Fatalf("silent about %v in %+v", foreign, seen)
						}
						if change == nil {
							if obstacle == "" && len(wanted) > 0 {
								t.Fatalf("neither a change nor a reason for %v in %+v", wanted, seen)
							}
							continue
						}
						changes++
						leavesAlone(change)
						after := change.To
						if len(after.Records) == 0 || !slices.Equal(after.Records, SetOf(slices.Concat(wanted, foreign)...)) {
							t.Fatalf("want %v: %+v", wanted, change)
						}
						if len(after.Records.Of(CNAME)) > 0 && len(after.Records)+len(others) > 1 {
							t.Fatalf("a CNAME is not alone: %+v", change)
						}
						if again, _ := Decide(goal, after); again != nil {
							t.Fatalf("it does not settle: %+v", again)
						}
					}
				}
			}
		}
	}
	if changes == 0 {
		t.Fatal("nothing was tried")
	}
}

func TestALongClaimIsSplit(t *testing.T) {
	long := claim{"us", set(strings.Repeat(strings.Repeat("a", 60)+".", 4) + "example")}
	text := long.text()
	if got, ok := readClaim([]Text{text}); len(text) != 2 || len(text[0]) != maxString || !ok || !slices.Equal(got.records, long.records) {
		t.Errorf("%v reads as %v", text, got)
	}
}

func TestChoose(t *testing.T) {
	const a, b = "192.0.2.1", "192.0.2.2"
	up := func(address string, d time.Duration) Target { return Target{netip.MustParseAddr(address), true, d} }
	down := func(address string, d time.Duration) Target { return Target{netip.MustParseAddr(address), false, d} }
	for what, c := range map[string]struct {
		targets         []Target
		published, want string
	}{
		"the first does not wait":         {[]Target{up(a, 0), down(b, 0)}, "", a},
		"a newcomer waits":                {[]Target{up(a, time.Hour), up(b, AddAfter-1)}, a, a},
		"and is then added":               {[]Target{up(a, time.Hour), up(b, AddAfter)}, a, a + " " + b},
		"a hand-over":                     {[]Target{up(a, time.Hour), down(b, DropAfter-1)}, a + " " + b, a + " " + b},
		"just after it, or a new leader":  {[]Target{up(a, 0), up(b, 0)}, a + " " + b, a + " " + b},
		"a loss":                          {[]Target{up(a, time.Hour), down(b, DropAfter)}, a + " " + b, a},
		"a new leader revives nobody":     {[]Target{up(a, 0), down(b, 0)}, a, a},
		"one that leaves does not wait":   {[]Target{up(a, time.Hour)}, a + " " + b, a},
		"unless no other is ready":        {[]Target{down(a, 0)}, a + " " + b, ""},
		"the only ready one is needed":    {[]Target{down(a, 0), up(b, 0)}, a, a + " " + b},
		"all are lost, one after another": {[]Target{down(a, time.Hour), down(b, time.Second)}, a + " " + b, ""},
		"no roster":                       {nil, a, ""},
		"from a load balancer":            {[]Target{up(a, 0), up("2001:db8::1", 0)}, "lb.example.com", a + " 2001:db8::1"},
	} {
		if got := Choose(c.targets, set(c.published)); !slices.Equal(got, set(c.want)) {
			t.Errorf("%s: %v, want %s", what, got, c.want)
		}
	}
}

func TestFormats(t *testing.T) {
	const stored = `{"version":1,"dns":{"names":[{"name":"a.example","records":[{"type":"A","value":"192.0.2.1"}]}],"troubles":["x"]}}`
	if report, err := Decode[Report](strings.Replace(stored, `"troubles"`, `"later":1,"troubles"`, 1)); err != nil || Encode(report) != stored {
		t.Errorf("%+v, %v", report, err)
	}
	if _, err := Decode[Settings](`{"version":2}`); err == nil {
		t.Error("a later version was read")
	}
}
