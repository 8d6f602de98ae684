// Package kubelet writes the kubelet's configuration and systemd drop-in, and keeps the service running with them.
package kubelet

import (
	"encoding/json"
	"net/netip"

	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

// Settings is all that decides how a node's kubelet runs.
type Settings struct {
	Host Host `json:"host"`

	NodeName string `json:"nodeName"`
	// Addresses holds the node's address, and in a dual-stack cluster one of the other family after it.
	Addresses     []netip.Addr `json:"addresses"`
	Zone          string       `json:"zone,omitempty"`
	CloudProvider string       `json:"cloudProvider,omitempty"`
	ClusterDNS    []netip.Addr `json:"clusterDNS"`
	// BootImages are the images that checkpoints run, which have no pull Secret to show.
	BootImages []string `json:"bootImages,omitempty"`
	// User is the user's sparse KubeletConfiguration, as JSON. It is merged over Keelson's.
	User json.RawMessage `json:"user,omitempty"`
}

// Host is the part of Settings that follows from the machine.
type Host struct {
	// Program is the kubelet's absolute path, and Version is its own version, not the cluster's.
	Program         string `json:"program"`
	Version         string `json:"version"`
	RuntimeEndpoint string `json:"runtimeEndpoint,omitempty"`
	CgroupDriver    string `json:"cgroupDriver,omitempty"`
	CgroupV1        bool   `json:"cgroupV1,omitempty"`
	// ResolvConf replaces /etc/resolv.conf where that names a resolver that pods cannot reach.
	ResolvConf string `json:"resolvConf,omitempty"`
}

// SettingsFile returns the file from which the configuration can be made again with another user document.
func SettingsFile(root layout.Root) nodestate.File[Settings] {
	return nodestate.File[Settings](root.Path(layout.State, "kubelet.json"))
}
