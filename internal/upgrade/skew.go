package upgrade

import (
	"fmt"
	"slices"
)

// lags says how many minor versions each client may be behind an API server. None may be ahead.
var lags = []struct {
	name   string
	minors int
}{{controllerManager, 1}, {scheduler, 1}, {kubeProxy, 3}, {kubelet, 3}}

// running holds each component's copies, and the kubelets, as a plan will have left them.
type running map[string][]Copy

func runningIn(c Cluster) running {
	r := running{}
	for name, component := range c.Components {
		r[name] = component.Copies
	}
	for _, node := range c.Nodes {
		r[kubelet] = append(r[kubelet], Copy{Where: "on " + node.Name, Setting: Setting{Version: node.Kubelet}})
	}
	return r
}

// roll gives a component a setting, and returns the rules that this would break while it rolls out or afterwards.
// Skew that is there already stops neither a patch nor a newer program that acts as the old one did.
func (r running) roll(name string, to Setting) (broken []string) {
	next := Copy{Where: "after the change", Setting: to}
	shifts := len(r[name]) == 0 || slices.ContainsFunc(r[name], func(c Copy) bool {
		return c.acts() != to.acts() || minorOf(c.Version) > minorOf(to.Version)
	})
	judge := func(server Copy, client string, of Copy, ahead, behind int) {
		if text := skew(server, client, of, ahead, behind); shifts && text != "" {
			broken = append(broken, text)
		}
	}
	for _, rule := range lags {
		switch name {
		case apiServer:
			for _, client := range r[rule.name] {
				judge(next, rule.name, client, 0, rule.minors)
			}
		case rule.name:
			for _, server := range r[apiServer] {
				judge(server, name, next, 0, rule.minors)
			}
		}
	}
	if name == apiServer {
		for _, other := range r[apiServer] {
			judge(next, apiServer, other, 1, 1)
		}
	}
	r[name] = []Copy{next}
	return broken
}

func skew(server Copy, name string, client Copy, ahead, behind int) string {
	pair := fmt.Sprintf("%s %s %s cannot work with kube-apiserver %s %s", name, client.Setting, client.Where, server.Setting, server.Where)
	remedy := "move it first, with --pin or --unpin"
	if name == kubelet {
		remedy = "replace that kubelet first"
	}
	switch gap := server.acts() - client.acts(); {
	case server.acts() == 0 || client.acts() == 0:
		return pair + ", for all that is known: give its image a tag that names the version"
	case -gap > ahead:
		return fmt.Sprintf("%s: it would be too new; %s", pair, remedy)
	case gap > behind:
		return fmt.Sprintf("%s: it may be at most %d minor behind; %s", pair, behind, remedy)
	}
	return ""
}
