//go:build linux

package lab

import (
	"context"
	"fmt"
)

// kubeadmConfig pins every version, so that kubeadm looks nothing up and uses the same images as Keelson.
const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %[1]s}
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  taints: []
  # A host has no kernel configuration to read, and has the machine's processors and cgroup version.
  # An older kubeadm also asks for an older pause image, which containerd would not use.
  ignorePreflightErrors: [SystemVerification, NumCPU, ImagePull]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %[2]s
networking: {podSubnet: %[3]s, serviceSubnet: %[4]s}
etcd: {local: {imageTag: %[5]s}}
dns: {imageTag: %[6]s}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
oomScoreAdj: 0
conntrack: {maxPerCore: 0}
`

// KubeadmInit makes the host a one-node kubeadm cluster that accepts workloads:
// the peer that Keelson is compared with. It installs no pod network, and does
// not sync the disk, so call Sync before a cut.
func (h *Host) KubeadmInit(ctx context.Context) error {
	versions := h.lab.setup.Upstream.Versions
	config := fmt.Sprintf(kubeadmConfig, h.Address(), versions.Kubernetes, PodCIDR, ServiceCIDR, versions.EtcdTag(), versions.CoreDNS)
	if err := h.WriteFile(ctx, "/root/kubeadm.yaml", []byte(config), 0o600); err != nil {
		return err
	}
	// kubeadm leaves this to the administrator.
	if err := h.WriteFile(ctx, "/etc/sysctl.d/kubeadm.conf", []byte("net.ipv4.ip_forward = 1\n"), 0o644); err != nil {
		return err
	}
	_, err := h.Run(ctx, "sh", "-ec", "sysctl -qp /etc/sysctl.d/kubeadm.conf; exec kubeadm init --config /root/kubeadm.yaml")
	return err
}
