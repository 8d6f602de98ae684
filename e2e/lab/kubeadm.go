//go:build linux

package lab

import (
	"context"
	"fmt"
	"regexp"
	"strings"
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
controlPlaneEndpoint: "%[7]s"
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
	_, err := h.kubeadmInit(ctx, "")
	return err
}

var kubeadmJoin = regexp.MustCompile(`kubeadm join \S+ --token \S+[\s\\]+--discovery-token-ca-cert-hash \S+[\s\\]+--control-plane --certificate-key \S+`)

// KubeadmInitForMasters is KubeadmInit for a cluster that more masters will join, and returns the command that joins one.
// The endpoint is this host's address, which spares kubeadm the load balancer that it would need to survive this host.
func (h *Host) KubeadmInitForMasters(ctx context.Context) (join []string, _ error) {
	printed, err := h.kubeadmInit(ctx, h.Address()+":6443", "--upload-certs")
	if err != nil {
		return nil, err
	}
	command := kubeadmJoin.FindString(printed)
	if command == "" {
		return nil, fmt.Errorf("kubeadm init printed no command that joins a master:\n%s", printed)
	}
	return append(strings.Fields(strings.ReplaceAll(command, `\`, "")),
		"--cri-socket=unix:///run/containerd/containerd.sock", "--ignore-preflight-errors=SystemVerification,NumCPU,ImagePull"), nil
}

// PrepareForKubeadm does what kubeadm leaves to the administrator, before a host joins.
func (h *Host) PrepareForKubeadm(ctx context.Context) error {
	if err := h.WriteFile(ctx, "/etc/sysctl.d/kubeadm.conf", []byte("net.ipv4.ip_forward = 1\n"), 0o644); err != nil {
		return err
	}
	_, err := h.Run(ctx, "sysctl", "-qp", "/etc/sysctl.d/kubeadm.conf")
	return err
}

func (h *Host) kubeadmInit(ctx context.Context, endpoint string, flags ...string) (printed string, _ error) {
	versions := h.lab.setup.Upstream.Versions
	config := fmt.Sprintf(kubeadmConfig, h.Address(), versions.Kubernetes, PodCIDR, ServiceCIDR, versions.EtcdTag(), versions.CoreDNS, endpoint)
	if err := h.WriteFile(ctx, "/root/kubeadm.yaml", []byte(config), 0o600); err != nil {
		return "", err
	}
	if err := h.PrepareForKubeadm(ctx); err != nil {
		return "", err
	}
	return h.Run(ctx, append([]string{"kubeadm", "init", "--config", "/root/kubeadm.yaml"}, flags...)...)
}
