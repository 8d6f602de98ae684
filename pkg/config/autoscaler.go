package config

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// ComponentAutoscaler is upstream's cluster-autoscaler, which runs only if addons.clusterAutoscaler enables it.
const ComponentAutoscaler = "cluster-autoscaler"

// autoscalerVersions pairs the autoscaler with Kubernetes' minor version. It holds a copy of that version's
// scheduler, so upstream wants the two to match. 1.37 gets the newest release whose rights were checked.
var autoscalerVersions = map[int]string{34: "v1.34.5", 35: "v1.35.2", 36: "v1.36.1", 37: "v1.36.1"}

// repeatableInAutoscaler are the flags whose values it adds up.
var repeatableInAutoscaler = []string{
	"nodes", "node-group-auto-discovery", "gpu-total", "startup-taint", "startup-taint-prefix", "status-taint", "ignore-taint",
	"balancing-label", "balancing-ignore-label", "allowed-scheduler-names", "bypassed-scheduler-names", "feature-gates", "vmodule",
}

// NodeGroup is one of the cloud's scaling groups, and the sizes between which the autoscaler may move it.
type NodeGroup struct {
	Name string `json:"name"`
	Min  int    `json:"min"`
	Max  int    `json:"max"`
}

// Groups returns the NodeGroups, if any.
func (a ClusterAutoscaler) Groups() []NodeGroup { return *cmp.Or(a.NodeGroups, new([]NodeGroup)) }

// Variables returns the Env, if any.
func (a ClusterAutoscaler) Variables() map[string]string {
	return *cmp.Or(a.Env, new(map[string]string))
}

var (
	providerName = matching(`^[A-Za-z][\w-]*$`, "is not the name of one of the autoscaler's providers, such as aws, gce or externalgrpc")
	variableName = matching(`^[A-Za-z_]\w*$`, "is not a variable's name")
	secretName   = matching(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`, "is not the name of a Secret, which must be in kube-system")
)

func (p *parser) checkAutoscaler() {
	const field = "addons.clusterAutoscaler"
	a := &p.Addons.ClusterAutoscaler
	if a.Enabled && a.Provider == "" {
		p.fail(field+".provider", "", "needs a value: the autoscaler's name for your cloud, such as aws, gce or externalgrpc")
	}
	if a.Enabled && p.CloudProvider == "" {
		p.warn(field+".enabled", "true", "finds machines by their Nodes' provider IDs, which nothing sets without cloudProvider: external")
	}
	p.clean(field+".provider", &a.Provider, providerName)
	p.clean(field+".credentialsSecret", &a.CredentialsSecret, secretName)
	p.checkNodeGroups(field+".nodeGroups", a.Groups())
	for _, name := range slices.Sorted(maps.Keys(a.Variables())) {
		if _, err := variableName(name); err != nil {
			p.fail(child(field+".env", name), "", "%v", err)
		} else if name == "NODE_NAME" || name == "NODE_ADDRESS" {
			p.fail(child(field+".env", name), "", "is set by Keelson")
		} else if holdsPrivateKey(a.Variables()[name]) {
			p.fail(child(field+".env", name), "", "holds a private key, which does not belong in a manifest; use credentialsSecret")
		}
	}
	// Such a flag would silently replace what the add-on's own field says.
	replaced := map[string]string{"cloud-provider": "provider"}
	if len(a.Groups()) > 0 {
		replaced["nodes"] = "nodeGroups"
	}
	for i, arg := range p.Components[ComponentAutoscaler].ExtraArgs {
		if own := replaced[FlagName(arg)]; own != "" {
			p.fail(item("components."+ComponentAutoscaler+".extraArgs", i), arg, "would replace %s.%s; say it there", field, own)
		}
	}
}

func (p *parser) checkNodeGroups(field string, groups []NodeGroup) {
	for i, group := range groups {
		field := item(field, i)
		switch {
		case strings.TrimSpace(group.Name) == "":
			p.fail(field+".name", "", "needs a value")
		case strings.ContainsFunc(group.Name, unicode.IsControl):
			p.fail(field+".name", group.Name, "has a control character")
		case slices.ContainsFunc(groups[:i], func(other NodeGroup) bool { return other.Name == group.Name }):
			p.fail(field+".name", group.Name, "is listed twice")
		}
		switch {
		case !p.given(field + ".max"):
			p.fail(field+".max", "", "needs a value")
		case group.Min < 0:
			p.fail(field+".min", strconv.Itoa(group.Min), "must not be negative")
		case group.Max < group.Min:
			p.fail(field+".max", strconv.Itoa(group.Max), "is less than min, %d", group.Min)
		}
	}
}
