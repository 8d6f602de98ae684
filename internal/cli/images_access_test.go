package cli

import (
	"testing"

	"keelson.dev/keelson/internal/outbound"
)

func TestANodeSuppliesTheProxysLoginThatTheStoredConfigurationLacks(t *testing.T) {
	node := &outbound.Proxy{Login: &outbound.Login{User: "node", Password: "secret"}}
	stored := &outbound.Proxy{Login: &outbound.Login{}}
	written := &outbound.Proxy{Login: &outbound.Login{User: "file", Password: "secret"}}
	open := &outbound.Proxy{}
	for name, test := range map[string]struct{ configured, ofNode, want *outbound.Proxy }{
		"a digest, on a node":   {stored, node, node},
		"a digest, elsewhere":   {stored, nil, stored},
		"a login in the file":   {written, node, written},
		"a proxy with no login": {open, node, open},
		"no proxy in the file":  {nil, node, node},
	} {
		if got := chooseProxy(test.configured, test.ofNode); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
