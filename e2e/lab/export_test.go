//go:build linux && lab

package lab

import (
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/e2e/lab/internal/network"
	"keelson.dev/keelson/e2e/lab/internal/process"
)

// LabsDir holds a directory for each lab.
const LabsDir = labsDir

// Processes returns the switch and the hosts' first processes, as far as the named lab has recorded them.
func Processes(name string) (theSwitch process.ID, inits []process.ID) {
	s, _ := (&Lab{name: name}).load()
	for _, b := range s.Boots {
		inits = append(inits, b.Init)
	}
	return s.Switch, inits
}

// SwitchTables lists the switch's interfaces, and the destinations of its routes.
func (l *Lab) SwitchTables() (interfaces, destinations string, err error) {
	theSwitch, _ := Processes(l.name)
	var names, routed []string
	err = network.Within(theSwitch, func() error {
		links, err := netlink.LinkList()
		if err != nil {
			return err
		}
		for _, link := range links {
			names = append(names, link.Attrs().Name)
		}
		routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
		for _, route := range routes {
			routed = append(routed, route.Dst.String())
		}
		return err
	})
	slices.Sort(routed)
	return strings.Join(names, " "), strings.Join(slices.Compact(routed), " "), err
}
