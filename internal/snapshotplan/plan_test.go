package snapshotplan

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// friday is a Friday.
var friday = time.Date(2026, time.December, 25, 19, 10, 30, 0, time.UTC)

func named(age time.Duration) Name {
	return Name{Cluster: "prod", ID: "0123abcd", Time: friday.Add(-age), Kind: Scheduled, Node: "n1"}
}

func TestNames(t *testing.T) {
	const file = "prod_0123abcd_20261225T191030.000Z_scheduled_n1.tar.gz.age"
	if name, ok := ParseName(file); !ok || name != named(0) || name.String() != file {
		t.Errorf("%s is read as %+v, %t", file, name, ok)
	}
	odd := Name{Cluster: "a_b/../c", ID: "0123abcd", Time: friday, Kind: Upgrade, Node: strings.Repeat("n", 253), Plain: true}
	if name, ok := ParseName(odd.String()); !ok || !name.Plain || len(odd.String()) > 220 || !(Series{odd.Cluster, odd.ID, Upgrade, odd.Node}).Has(name) {
		t.Errorf("%s is read as %+v, %t", odd, name, ok)
	}
	for _, other := range []string{file + ".bak", "x/" + file, "." + file + ".1.partial", strings.Replace(file, "1225", "1325", 1), "notes.txt"} {
		if _, ok := ParseName(other); ok {
			t.Errorf("%s passes for a snapshot", other)
		}
	}
}

func TestSurplus(t *testing.T) {
	series, newest := Series{Cluster: "prod", ID: "0123abcd", Kind: Scheduled, Node: "n1"}, named(0)
	names := []Name{named(2 * time.Hour), newest, named(3 * time.Hour), named(time.Hour), named(-time.Hour)}
	for _, change := range []func(*Name){
		func(n *Name) { n.Cluster = "test" }, func(n *Name) { n.ID = "ffffffff" }, func(n *Name) { n.Node = "n2" },
		func(n *Name) { n.Kind = Manual }, func(n *Name) { n.Kind = Upgrade },
	} {
		stranger := named(9 * time.Hour)
		change(&stranger)
		names = append(names, stranger)
	}
	own := []Name{named(time.Hour), named(2 * time.Hour), named(3 * time.Hour)}
	for keep, want := range [][]Name{nil, own, own[1:], own[2:], nil, nil} {
		if got := series.Surplus(names, newest, keep); !slices.Equal(got, want) {
			t.Errorf("keep %d: would delete %v, want %v", keep, got, want)
		}
	}
	if got := series.Surplus(names, named(time.Minute), 1); len(got) > 0 {
		t.Errorf("would delete %v for a snapshot that is not there", got)
	}
	if series.Node = ""; len(series.Surplus(names, newest, 1)) != 4 {
		t.Error("in a bucket, another master's snapshot is not counted")
	}
}

func TestSchedules(t *testing.T) {
	for text, want := range map[string]string{
		"0 * * * *": "Fri 20:00", "@daily": "Sat 00:00", "@every 90m": "Fri 20:40", "0 3 * * 7": "Sun 03:00", "0 3 * * 1,7": "Sun 03:00",
		"0 3 * * 5-7/2": "Sun 03:00", "0 3 * * 2-7/3": "Tue 03:00", "0 3 * * sat-7": "Sat 03:00", "0 3 * * FRI-7/2": "Sun 03:00",
		"0 0 31 2 *": "never comes", "5-1 * * * *": "not a cron", "@every 1s": "at least 10s", "": "not a cron",
	} {
		schedule, err := ParseSchedule(text)
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q: %v, want %s", text, err, want)
			}
			continue
		}
		if got := schedule.Due(friday.In(time.FixedZone("", 5*3600+1800))).Format("Mon 15:04"); got != want {
			t.Errorf("%q is due %s, want %s", text, got, want)
		}
		if schedule.Due(time.Time{}).After(friday) {
			t.Errorf("%q waits for its first snapshot", text)
		}
	}
}

func TestAnotherVersionIsRefused(t *testing.T) {
	text := Encode(Settings{Destination: "/a"})
	if got, err := Decode[Settings](text); err != nil || got.Destination != "/a" {
		t.Errorf("%s gives %+v, %v", text, got, err)
	}
	if _, err := Decode[Settings](strings.Replace(text, `"version":1`, `"version":2`, 1)); err == nil {
		t.Error("version 2 is read")
	}
}
