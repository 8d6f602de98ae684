package nodestate

import (
	"time"

	"keelson.dev/keelson/internal/layout"
)

// SupersededFile returns the file that a server leaves when it shuts itself down, having learnt that the cluster
// was recovered without it. It holds the time of that recovery.
func SupersededFile(root layout.Root) File[time.Time] {
	return File[time.Time](root.Path(layout.State, "superseded.json"))
}
