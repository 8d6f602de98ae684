package host

import (
	"os"
	"slices"
	"strings"
)

// Disk is the state of a file system. Inodes is zero for one that has no fixed number.
type Disk struct {
	Size, Free         uint64
	Inodes, FreeInodes uint64
	ReadOnly           bool
}

// MountsBelow lists the mount points strictly below dir, each before any that holds it.
// A point with several mounts stacked on it appears once for each.
func MountsBelow(dir string) ([]string, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return mountsBelow(string(table), dir), nil
}

func mountsBelow(table, dir string) []string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	prefix := strings.TrimSuffix(dir, "/") + "/"
	var points []string
	for line := range strings.Lines(table) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			if point := unescape.Replace(fields[4]); strings.HasPrefix(point, prefix) && point != prefix {
				points = append(points, point)
			}
		}
	}
	slices.Sort(points)
	slices.Reverse(points)
	return points
}
