package cni

import (
	"encoding/json"
	"testing"
)

func TestConfigLeavesRoomForVXLAN(t *testing.T) {
	for _, row := range []struct {
		ranges []string
		mtu    int
	}{
		{[]string{"10.2.1.0/24"}, 1450},
		{[]string{"fd00:1::/64"}, 1430},
		{[]string{"fd00:1::/64", "10.2.1.0/24"}, 1430},
	} {
		data, err := Config(row.ranges, 1500)
		var got network
		if err != nil || json.Unmarshal(data, &got) != nil {
			t.Fatalf("%v: %s", err, data)
		}
		if bridge := got.Plugins[0]; bridge.MTU != row.mtu || len(bridge.IPAM.Ranges) != len(row.ranges) {
			t.Errorf("%v: want the MTU %d and each range in:\n%s", row.ranges, row.mtu, data)
		}
	}
}
