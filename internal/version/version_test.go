package version

import (
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	defer func(built string) { Version = built }(Version)
	for version, valid := range map[string]bool{
		"dev": true, "v0.1.0-5d9c7b": true, "1_2": true,
		"": false, "v1.0+git": false, "1~rc": false, "-1": false, "..": false, "a/b": false, "a b": false, strings.Repeat("1", 129): false,
	} {
		if Version = version; (Check() == nil) != valid {
			t.Errorf("%q: %v", version, Check())
		}
	}
}
