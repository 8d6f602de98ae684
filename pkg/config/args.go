package config

import (
	"regexp"
	"slices"
	"strings"
)

// FlagName returns the name of the flag in an argument. Kubernetes' programs take '_' for '-'.
func FlagName(arg string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

// identityFlags say which cluster a program serves, and where Keelson and the other components find it.
var identityFlags = map[string][]string{
	ComponentEtcd: {
		"name", "data-dir", "wal-dir", "force-new-cluster", "config-file",
		"listen-client-urls", "listen-client-http-urls", "listen-peer-urls", "listen-metrics-urls", "advertise-client-urls",
		"initial-advertise-peer-urls", "initial-cluster", "initial-cluster-state", "initial-cluster-token",
		"discovery-srv", "discovery-endpoints", "discovery-token",
	},
	ComponentAPIServer: {"etcd-prefix", "etcd-servers", "secure-port", "service-cluster-ip-range"},
	ComponentControllerManager: {
		"secure-port", "cluster-cidr", "service-cluster-ip-range",
		"node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6",
	},
	ComponentScheduler: {"secure-port"},
}

// ChangesIdentity reports whether an argument sets something that must stay as the cluster was founded.
func ChangesIdentity(component, arg string) bool {
	if component == ComponentEventsEtcd {
		component = ComponentEtcd
	}
	return slices.Contains(identityFlags[component], FlagName(arg))
}

// Upstream adds up the values of these flags. Of any other flag it silently takes the last.
var (
	repeatableInKubernetes = []string{
		"feature-gates", "vmodule", "emulated-version", "disabled-metrics", "allow-metric-labels",
		"tls-cipher-suites", "tls-curve-preferences", "tls-sni-cert-key", "authorization-always-allow-paths",
		"requestheader-allowed-names", "requestheader-extra-headers-prefix", "requestheader-group-headers",
		"requestheader-uid-headers", "requestheader-username-headers",
	}
	repeatableIn = map[string][]string{
		ComponentAPIServer: {
			"api-audiences", "authorization-mode", "cors-allowed-origins", "disable-admission-plugins",
			"enable-admission-plugins", "etcd-servers-overrides", "kubelet-preferred-address-types", "oidc-required-claim",
			"oidc-signing-algs", "runtime-config", "service-account-issuer", "service-account-key-file",
			"strict-transport-security-directives", "watch-cache-sizes",
		},
		ComponentControllerManager: {"controllers"},
		ComponentKubeProxy:         {"ipvs-exclude-cidrs", "nodeport-addresses"},
		ComponentFlannel:           {"iface", "iface-regex"},
		ComponentAutoscaler:        repeatableInAutoscaler,
	}
)

func repeatable(component, flag string) bool {
	return slices.Contains(repeatableIn[component], flag) ||
		followsKubernetes(component) && slices.Contains(repeatableInKubernetes, flag)
}

var (
	oneFlag    = regexp.MustCompile(`^--?[A-Za-z][\w.-]*(=|$)`)
	secondFlag = regexp.MustCompile(`^\S+\s+--[a-z][\w-]*(=|\s|$)`)
)

func (p *parser) checkArgs(field, component string, args []string) {
	values := map[string][]string{}
	for i, arg := range args {
		field, name := item(field, i), FlagName(arg)
		switch {
		case !oneFlag.MatchString(arg) || secondFlag.MatchString(arg):
			p.fail(field, arg, "must be one flag, written --name or --name=value; quote it if it has a comma and stands between [ and ]")
		case followsKubernetes(component) && len(name) > 1 && !strings.HasPrefix(arg, "--"):
			p.fail(field, arg, "needs two dashes")
		case ChangesIdentity(component, arg):
			p.fail(field, arg, "is part of the cluster's identity, which extraArgs may not change")
		case name == "etcd-servers-overrides" && p.Etcd.Events:
			p.fail(field, arg, "would replace the override that etcd.events makes; use one or the other")
		case holdsPrivateKey(arg):
			p.fail(field, arg, "does not belong in a flag; use files, with secret: true")
		case values[name] != nil && !repeatable(component, name):
			p.fail(field, arg, "repeats --%s, of which %s would use only the last", name, component)
		}
		_, value, _ := strings.Cut(arg, "=")
		values[name] = append(values[name], strings.Split(value, ",")...)
	}
	if component != ComponentAPIServer {
		return
	}
	for _, guard := range [][2]string{{"enable-admission-plugins", "NodeRestriction"}, {"authorization-mode", "Node"}, {"authorization-mode", "RBAC"}} {
		if list := values[guard[0]]; list != nil && !slices.Contains(list, guard[1]) {
			p.warn(field, "", "--%s replaces the default and leaves out %s, on which the cluster's security rests", guard[0], guard[1])
		}
	}
}
