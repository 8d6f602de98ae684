package change

import (
	"strings"
	"testing"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/pkg/config"
)

func TestSnapshotsNeedTheirBuild(t *testing.T) {
	wanted := parse(t, "")
	wanted.Snapshots = &config.Snapshots{Destination: "/backups"}
	for level := range admission.Level + 1 {
		refusals := strings.Join(refuseBeyond(admission.Info{Level: level}, wanted), "")
		if strings.Contains(refusals, "snapshots needs a later Keelson") != (level < 2) {
			t.Errorf("level %d: %q", level, refusals)
		}
	}
}
