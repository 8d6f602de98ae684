package preflight

import (
	"net/netip"
	"slices"
	"strings"
)

// These findings are for a blank host, of which it is not known whether it will start or join, nor with which flags.
// So neither fails: the command itself refuses what it cannot work with.

// Programs reports on the search for the node programs.
func Programs(notFound error) Finding {
	finding := say(OK, "the node programs of this build are installed")
	if notFound != nil {
		reason := strings.ReplaceAll(notFound.Error(), "\n  ", "\n# ")
		finding = say(Warning, "this bootstrap cannot make a node image, so it can join a cluster but not start one").fix("# " + reason)
	}
	finding.Check = "programs"
	return finding
}

// Address says which address start would choose, given the configuration's interface if it has one.
func Address(f Facts, w Want, iface string) Finding {
	finding := judgeAddress(f, w, iface)
	finding.Check = "address"
	return finding
}

func judgeAddress(f Facts, w Want, iface string) Finding {
	const choose = "# to choose, give start or join --interface or --address"
	if f.Network == nil {
		return say(Warning, "cannot read the host's addresses")
	}
	ipv6 := len(w.ServiceRanges) > 0 && w.ServiceRanges[0].Addr().Is6()
	own, err := f.Network.Choose(netip.Addr{}, iface, ipv6)
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return say(Warning, "%s", reason).fix(choose)
	}
	var others []string
	for _, a := range f.Network.Addresses {
		if a.Interface != own.Interface && a.Address.Is6() == ipv6 && slices.Contains(own.Others, a.Address) {
			others = append(others, a.Address.String()+" on "+a.Interface)
		}
	}
	if len(others) == 0 || iface != "" {
		return say(OK, "start uses %s on %s", own.Address, own.Interface)
	}
	return say(Handled, "start uses %s on %s, %s, and not %s", own.Address, own.Interface, own.Reason, some(others)).fix(choose)
}
