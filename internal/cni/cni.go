// Package cni writes the bridge configuration under which flannel routes a node's pods.
package cni

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

// What VXLAN adds to a pod's packet. flannel carries each family's packets in that same family.
const (
	vxlanOverhead  = 50
	vxlan6Overhead = 70
)

type network struct {
	CNIVersion string   `json:"cniVersion"`
	Name       string   `json:"name"`
	Plugins    []plugin `json:"plugins"`
}

type plugin struct {
	Type             string          `json:"type"`
	Bridge           string          `json:"bridge,omitzero"`
	IsDefaultGateway bool            `json:"isDefaultGateway,omitzero"`
	HairpinMode      bool            `json:"hairpinMode,omitzero"`
	ForceAddress     bool            `json:"forceAddress,omitzero"`
	MTU              int             `json:"mtu,omitzero"`
	IPAM             ipam            `json:"ipam,omitzero"`
	Capabilities     map[string]bool `json:"capabilities,omitzero"`
}

type ipam struct {
	Type    string     `json:"type"`
	DataDir string     `json:"dataDir"`
	Ranges  [][]subnet `json:"ranges"`
}

type subnet struct {
	Subnet string `json:"subnet"`
}

// Config returns the configuration for a node's pod ranges, over an interface with the given MTU.
func Config(podCIDRs []string, mtu int) ([]byte, error) {
	addresses := ipam{Type: "host-local", DataDir: layout.PodLeases}
	overhead := vxlanOverhead
	for _, cidr := range podCIDRs {
		if strings.Contains(cidr, ":") {
			overhead = vxlan6Overhead
		}
		addresses.Ranges = append(addresses.Ranges, []subnet{{cidr}})
	}
	return json.MarshalIndent(network{CNIVersion: "0.4.0", Name: "keelson", Plugins: []plugin{
		{Type: "bridge", Bridge: "cni0", IsDefaultGateway: true, HairpinMode: true, ForceAddress: true, MTU: mtu - overhead, IPAM: addresses},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
	}}, "", "  ")
}

// Install waits until the Node has its pod ranges, and writes the configuration.
func Install(ctx context.Context, nodeName string, address netip.Addr) error {
	mtu, err := mtuOf(address)
	if err != nil {
		return err
	}
	config, err := kube.InCluster()
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	for {
		node, err := client.Nodes().Get(ctx, nodeName, metav1.GetOptions{})
		if err == nil && len(node.Spec.PodCIDRs) > 0 {
			data, err := Config(node.Spec.PodCIDRs, mtu)
			if err != nil {
				return err
			}
			return durable.WriteFile(layout.CNIConfig, data, 0o644)
		}
		slog.Info("waiting for the Node's pod ranges", "node", nodeName, "error", err)
		if !wake.Pause(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func mtuOf(address netip.Addr) (int, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return 0, err
	}
	for _, candidate := range interfaces {
		assigned, _ := candidate.Addrs()
		for _, entry := range assigned {
			if prefix, err := netip.ParsePrefix(entry.String()); err == nil && prefix.Addr() == address {
				return candidate.MTU, nil
			}
		}
	}
	return 0, fmt.Errorf("no interface has the node's address %s", address)
}
