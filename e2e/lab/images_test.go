//go:build linux && lab

package lab_test

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/lab"
)

func TestRegistryServesAPull(t *testing.T) {
	l := up(t, lab.Options{NoImages: true})
	n1 := l.Host("n1")
	expect(t, n1, "ctr -n k8s.io images ls -q", "")

	// kubeadm pulls through CRI, as the kubelet does.
	sh(t, n1, "kubeadm config images pull --kubernetes-version "+l.KubernetesVersion())
	sh(t, n1, "ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "+lab.BusyboxImage)
	expect(t, n1, "ctr -n k8s.io run --rm "+lab.BusyboxImage+" test echo pulled", "pulled")
}

func TestImagesHoldWorkingPrograms(t *testing.T) {
	n1 := up(t, lab.Options{}).Host("n1")
	for image, commands := range map[string][]string{
		"kube-proxy": {"nft --version", "iptables -m comment --help", "conntrack --version"},
		"flannel":    {"/opt/bin/flanneld --version", "nft --version", "sh -c true"},
		"etcd":       {"/usr/local/bin/etcd --version", "etcdctl version"},
		"coredns":    {"/coredns -version"},
	} {
		name := sh(t, n1, "ctr -n k8s.io images ls -q | grep /"+image+":")
		for _, command := range commands {
			sh(t, n1, "ctr -n k8s.io run --rm "+name+" test "+command)
		}
	}
}

func TestKubeadmPeer(t *testing.T) {
	l := up(t, lab.Options{})
	n1 := l.Host("n1")
	start := time.Now()
	must(t, n1.KubeadmInit(t.Context()))
	t.Logf("kubeadm init took %s", time.Since(start).Round(100*time.Millisecond))

	const network = `{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "isDefaultGateway": true,
		"ipam": {"type": "host-local", "subnet": "198.18.0.0/24"}}]}`
	must(t, n1.WriteFile(t.Context(), "/etc/cni/net.d/test.conflist", []byte(network), 0o644))
	// An answer from the DNS Service shows that kube-proxy and CoreDNS both work.
	const lookup = "timeout 2 busybox nslookup -type=a kubernetes.default.svc.cluster.local 198.19.0.10"
	eventually(t, "the cluster's DNS answers", succeeds(t, n1, "nft list tables | grep kube-proxy; "+lookup))
	if pods := sh(t, n1, "kubectl get pods -A --no-headers"); strings.Contains(pods, "ago)") {
		t.Errorf("a container has restarted:\n%s", pods)
	}

	must(t, n1.Sync(t.Context()))
	must(t, l.Cut(t.Context(), "n1"))
	must(t, l.Boot(t.Context(), "n1"))
	eventually(t, "the API is back", succeeds(t, n1, "kubectl get --raw /readyz"))

	must(t, l.Shutdown(t.Context(), "n1"))
}
