package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// judgeFirewall only warns, because a rule of a kind that it does not read may already let the traffic in.
func judgeFirewall(f Facts, w Want) Finding {
	wall := f.Firewall
	switch wall.Active {
	case No:
		return say(OK, "neither firewalld nor ufw is active")
	case Unknown:
		return say(Warning, "cannot tell whether a firewall is active")
	}
	var closed, fix []string
	for _, port := range publicPorts(w) {
		if slices.ContainsFunc(wall.Open, func(rule string) bool { return opens(rule, port) }) {
			continue
		}
		closed = append(closed, port)
		if wall.Name == "ufw" {
			fix = append(fix, "ufw allow "+port)
		} else {
			fix = append(fix, fmt.Sprintf("firewall-cmd --permanent --zone=%s --add-port=%s", cmp.Or(wall.Zone, "public"), port))
		}
	}
	// Pods reach the API on this host, and everything else through it.
	for _, pods := range w.PodRanges {
		if slices.ContainsFunc(wall.Trusted, func(p netip.Prefix) bool { return p.Bits() <= pods.Bits() && p.Overlaps(pods) }) {
			continue
		}
		closed = append(closed, "traffic from pods in "+pods.String())
		if wall.Name == "ufw" {
			fix = append(fix, "ufw allow from "+pods.String(), "ufw route allow from "+pods.String(), "ufw route allow to "+pods.String())
		} else {
			fix = append(fix, "firewall-cmd --permanent --zone=trusted --add-source="+pods.String())
		}
	}
	if len(closed) == 0 {
		return say(OK, "%s lets the cluster's traffic in", wall.Name)
	}
	if wall.Name != "ufw" {
		fix = append(fix, "firewall-cmd --reload")
	}
	return say(Warning, "%s is active and has no rule for %s", wall.Name, strings.Join(closed, ", ")).fix(fix...)
}

func publicPorts(w Want) []string {
	var ports []string
	for _, port := range w.Ports {
		if port.Public {
			ports = append(ports, fmt.Sprintf("%d/tcp", port.Number))
		}
	}
	switch w.Provider {
	case "flannel", "canal":
		ports = append(ports, "8472/udp")
	case "calico":
		ports = append(ports, "4789/udp")
	}
	return ports
}

// opens reports whether a rule such as 6443, 2379-2380/tcp or 80,8000:9000/tcp covers a port such as 6443/tcp.
func opens(rule, port string) bool {
	spans, ruleProtocol, _ := strings.Cut(rule, "/")
	text, protocol, _ := strings.Cut(port, "/")
	number, _ := strconv.Atoi(text)
	if ruleProtocol != "" && ruleProtocol != protocol {
		return false
	}
	for span := range strings.SplitSeq(strings.ReplaceAll(spans, ":", "-"), ",") {
		from, to, _ := strings.Cut(span, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr == nil && lastErr == nil && first <= number && number <= last {
			return true
		}
	}
	return false
}

// parseUFW reads the output of ufw status.
func parseUFW(status string) Firewall {
	wall := Firewall{Name: "ufw", Active: answer(strings.Contains(status, "Status: active"))}
	for line := range strings.Lines(status) {
		fields := strings.Fields(strings.ReplaceAll(line, "(v6)", ""))
		action := slices.Index(fields, "ALLOW")
		if action < 1 || action+1 >= len(fields) || fields[action+1] == "OUT" || fields[action+1] == "FWD" {
			continue
		}
		if source, err := netip.ParsePrefix(fields[action+1]); err == nil && fields[0] == "Anywhere" {
			wall.Trusted = append(wall.Trusted, source)
		} else {
			wall.Open = append(wall.Open, fields[0])
		}
	}
	return wall
}
