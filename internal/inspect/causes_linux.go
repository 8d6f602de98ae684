package inspect

import (
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/shell"
)

// reinstall returns the command that puts back what was installed on the node, and changes nothing else.
func (n Node) reinstall(values nodestate.Node) string {
	if len(values.Components) == 0 {
		return `bootstrap start --asset-dir "$ASSET_DIR"`
	}
	if endpoints, err := nodestate.EndpointsFile(n.Root).Read(); err == nil && len(endpoints.API) > 0 {
		return shell.Quote("bootstrap", "join", strings.Join(endpoints.API, ","))
	}
	return `bootstrap join "$MASTER"`
}

func addressHazards(values nodestate.Node) []Hazard {
	var assigned []netip.Prefix
	listed, _ := net.InterfaceAddrs()
	for _, address := range listed {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			assigned = append(assigned, prefix)
		}
	}
	return addressHazardsAmong(values.Address, assigned, func() netip.Addr {
		choice, _ := host.ChooseAddress(netip.Addr{}, "", values.Address.Is6())
		return choice.Address
	})
}

// addressHazardsAmong proposes for a lost address another of its subnet, or else the usual choice, which may be invalid.
func addressHazardsAmong(own netip.Addr, assigned []netip.Prefix, usual func() netip.Addr) []Hazard {
	var next netip.Addr
	for _, prefix := range assigned {
		if prefix.Addr() == own {
			return nil
		} else if prefix.Contains(own) && !next.IsValid() {
			next = prefix.Addr()
		}
	}
	if !next.IsValid() {
		next = usual()
	}
	hazard := Hazard{Message: fmt.Sprintf("no interface has the node's address %s; give the machine that address back", own)}
	if next.IsValid() {
		hazard.Message += fmt.Sprintf(", or if it has changed to %s for good, run this on the node", next)
		hazard.Remedy, hazard.Root = "bootstrap node readdress --address "+next.String(), true
	}
	return []Hazard{hazard}
}

// logHazards finds a member that has lost its log. A learner that has yet to run has none to lose.
func (n Node) logHazards(values nodestate.Node) []Hazard {
	logs, _ := filepath.Glob(host.Resolve(n.HostRoot, layout.EtcdData+"/member/wal") + "/*.wal")
	if len(logs) > 0 || !values.Runs(component.Etcd) || !values.Etcd.HasRun && values.Etcd.ID != 0 {
		return nil
	}
	hazard := Hazard{Message: fmt.Sprintf("etcd's log in %s is gone, and the member will not start without it", layout.EtcdData)}
	// Replacing a member takes a quorum of the others.
	if endpoints, _ := nodestate.EndpointsFile(n.Root).Read(); len(endpoints.Etcd) >= 3 {
		hazard.Component, hazard.Root = component.Etcd, true
		hazard.Message += "; to give the node a new member, run this on another master"
		hazard.Remedy = fmt.Sprintf("bootstrap node demote %[1]s --yes && bootstrap node promote %[1]s", values.Name)
		if !values.Runs(component.Scheduler) {
			hazard.Remedy += " --role etcd"
		}
	}
	return []Hazard{hazard}
}
