// Package host is the adapter for the machine itself: systemd, addresses, routes, mounts and file systems.
package host

import (
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The services that a node needs.
const (
	KubeletUnit    = "kubelet.service"
	ContainerdUnit = "containerd.service"
)

// Unit is what systemd says about a service. The zero value is a service that is not installed.
type Unit struct {
	// Load is loaded, not-found or masked; Active is active, activating, inactive or failed;
	// FileState is enabled, disabled or static. Each has rarer values too.
	Load, Active, FileState string
	PID                     int
	// Program is the first word of ExecStart.
	Program string
	DropIns []string
	// Environment holds what Environment= lines set.
	Environment []string
}

// Installed reports whether systemd has a file for the unit.
func (u Unit) Installed() bool { return u.Load != "" && u.Load != "not-found" }

// Running reports whether the service is up.
func (u Unit) Running() bool { return u.Active == "active" }

// DefaultNodeName returns the name that the kubelet would give this machine.
func DefaultNodeName() (string, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("read the host name: %w", err)
	}
	return nodeName(hostname)
}

func nodeName(hostname string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(hostname))
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("the host name %q cannot name a node\n  choose a name of letters, digits, - and . with --node-name", hostname)
	}
	return name, nil
}

// BootID returns a value that changes at every boot.
func BootID() (string, error) {
	data, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(data)), err
}
