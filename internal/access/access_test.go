package access_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/access"
	"keelson.dev/keelson/internal/roster"
)

func TestRequestsAreChecked(t *testing.T) {
	for want, request := range map[string]access.Request{
		"":               {User: "ada", TTL: time.Hour, Server: "https://api.example.com"},
		"cannot be":      {User: " ", TTL: time.Hour},
		"own programs":   {User: "system:node:n1", TTL: time.Hour},
		"system:masters": {User: "ada", Groups: []string{"system:masters"}, TTL: time.Hour},
		"shorter":        {User: "ada", TTL: time.Minute},
		"https":          {User: "ada", TTL: time.Hour, Server: "api.example.com:6443"},
	} {
		if err := request.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", request, err, want)
		}
	}
}

func TestEachMasterIsAnEntrance(t *testing.T) {
	cluster := access.Cluster{Name: "prod", Endpoint: "api.example.com:6443", Names: []string{"*.example.com", "192.0.2.11"}, Servers: []roster.Server{
		{Name: "n1", Address: netip.MustParseAddr("192.0.2.11")}, {Name: "n2", Address: netip.MustParseAddr("2001:db8::12")},
	}}
	entrances, err := cluster.Entrances("https://lb.example.org")
	var got []string
	for _, entrance := range entrances {
		got = append(got, entrance.Name+" "+entrance.Cluster.Server)
	}
	if want := []string{
		"prod https://lb.example.org", "prod_endpoint https://api.example.com:6443",
		"prod-n1 https://192.0.2.11:6443", "prod-n2 https://[2001:db8::12]:6443",
	}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if cluster.Covers("https://lb.example.org") || !cluster.Covers("https://lb.example.com:443") || !cluster.Covers("https://192.0.2.11") {
		t.Error("Covers does not follow the certificates' names")
	}
	if _, err := (access.Cluster{}).Entrances(""); err == nil {
		t.Error("a cluster with no server has an entrance")
	}
}
