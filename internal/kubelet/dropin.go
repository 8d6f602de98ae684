package kubelet

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"

	"keelson.dev/keelson/internal/layout"
)

// DropInPath sorts after kubeadm's 10-kubeadm.conf and before the override.conf of systemctl edit.
const DropInPath = "/etc/systemd/system/kubelet.service.d/90-keelson.conf"

const dropInFormat = `# Written by Keelson. Add flags with KUBELET_EXTRA_ARGS in /etc/default/kubelet or /etc/sysconfig/kubelet.
[Unit]
Wants=containerd.service
After=containerd.service systemd-resolved.service
# The control plane starts from the kubelet, so systemd must never give up on it.
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
# This exists only while new settings are on trial, and never after a boot.
EnvironmentFile=-` + trialSwitch + `
# The kubelet talks only to the cluster. Images are pulled by containerd, with its own environment.
UnsetEnvironment=HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy
ExecStart=
ExecStart=%s $KUBELET_EXTRA_ARGS $KEELSON_TRIAL_ARGS
Restart=always
RestartSec=1
`

// DropIn returns the content of the file at DropInPath.
func DropIn(s Settings) ([]byte, error) {
	if !path.IsAbs(s.Host.Program) {
		return nil, fmt.Errorf("the kubelet's path %q is not absolute", s.Host.Program)
	}
	if s.NodeName == "" || len(s.Addresses) == 0 {
		// Without its address the kubelet would look its name up in DNS at every boot.
		return nil, errors.New("the kubelet needs the node's name and address")
	}
	words := append([]string{s.Host.Program, "--config=" + layout.KubeletConfig, "--kubeconfig=" + layout.KubeletKubeconfig}, s.NodeFlags()...)
	for i, word := range words {
		if strings.ContainsFunc(word, unicode.IsControl) {
			return nil, fmt.Errorf("the kubelet's argument %q has a control character", word)
		}
		words[i] = Quote(word)
	}
	return fmt.Appendf(nil, dropInFormat, strings.Join(words, " \\\n    ")), nil
}

// NodeFlags returns the flags that differ from one node to the next.
func (s Settings) NodeFlags() []string {
	addresses := make([]string, len(s.Addresses))
	for i, address := range s.Addresses {
		addresses[i] = address.String()
	}
	flags := []string{"--hostname-override=" + s.NodeName, "--node-ip=" + strings.Join(addresses, ",")}
	if s.Zone != "" {
		flags = append(flags, "--node-labels=topology.kubernetes.io/zone="+s.Zone)
	}
	if s.CloudProvider != "" {
		flags = append(flags, "--cloud-provider="+s.CloudProvider)
	}
	return flags
}

// Quote makes text one word of a command line, in which systemd expands nothing.
func Quote(text string) string {
	if !strings.ContainsAny(text, ` "'\%$;`) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$").Replace(text) + `"`
}
