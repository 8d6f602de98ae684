package calico

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keelson.dev/keelson/internal/manifest"
)

// fitCalico has Calico route through VXLAN, between the addresses that the Nodes show.
//
// The published manifest uses BGP and IP-in-IP, which carries no IPv6, and which many clouds and firewalls drop.
func (p *parts) fitCalico(c Cluster) error {
	v4, v6 := c.ranges()
	err := p.editIPAM(func(ipam map[string]any) error {
		if ipam["type"] != "calico-ipam" {
			return errors.New("has Calico enforce policy and route nothing; give calico.yaml, or canal.yaml with network.provider canal")
		}
		ipam["assign_ipv4"], ipam["assign_ipv6"] = strconv.FormatBool(v4.IsValid()), strconv.FormatBool(v6.IsValid())
		return nil
	})
	if err != nil {
		return err
	}
	mode := "Always"
	if strings.EqualFold(envValue(p.node, "CALICO_IPV4POOL_VXLAN"), "CrossSubnet") {
		mode = "CrossSubnet"
	}
	p.fitNode(c, mode)
	p.detectAddress("IP", v4.IsValid())
	p.detectAddress("IP6", v6.IsValid())

	p.settings["calico_backend"] = "vxlan"
	for _, probe := range []*corev1.Probe{p.node.StartupProbe, p.node.LivenessProbe, p.node.ReadinessProbe} {
		if probe != nil && probe.Exec != nil {
			probe.Exec.Command = slices.DeleteFunc(probe.Exec.Command, asksBIRD)
		}
	}
	return nil
}

// asksBIRD recognizes the flags with which a probe asks the BGP daemon, which does not run.
func asksBIRD(arg string) bool {
	return strings.HasPrefix(arg, "-bird") || strings.HasPrefix(arg, "--bird")
}

func (p *parts) detectAddress(variable string, wanted bool) {
	if wanted {
		setEnv(p.node, variable, "autodetect")
		setEnv(p.node, variable+"_AUTODETECTION_METHOD", "kubernetes-internal-ip")
	} else {
		setEnv(p.node, variable, "none")
	}
}

// ipv6Pool spells out the defaults, which Calico fills in only for a pool that goes through its own client.
func (p *parts) ipv6Pool(pods netip.Prefix, vxlanMode string) manifest.Object {
	return manifest.Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": p.poolAPI, "kind": "IPPool", "metadata": map[string]any{"name": "default-ipv6-ippool"},
		"spec": map[string]any{
			"cidr": pods.String(), "blockSize": 122, "ipipMode": "Never", "vxlanMode": vxlanMode, "nodeSelector": "all()",
			"natOutgoing": envValue(p.node, "CALICO_IPV6POOL_NAT_OUTGOING") != "false", "allowedUses": []string{"Workload", "Tunnel"},
		},
	}}}
}
