//go:build linux && lab

package e2e

import (
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

const secondInterface = `[Unit]
Before=kubelet.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'ip link add eth1 type veth peer name eth1-peer; ip address add 198.51.100.11/24 dev eth1; \
  ip address add 2001:db8:1::11/64 dev eth1 nodad; ip link set eth1-peer up; ip link set eth1 up'
[Install]
WantedBy=kubelet.service
`

const dualStackOnSecondInterface = `apiVersion: keelson.dev/v1
kind: Cluster
network:
  podCIDRs: [` + lab.PodCIDR + `, "2001:db8:42::/56"]
  serviceCIDRs: [` + lab.ServiceCIDR + `, "2001:db8:43::/112"]
  interface: eth1
controlPlane: {schedulable: false}
`

// TestNodeOptions starts a node that takes no default: not its name, interface, families or directory of static pods.
func TestNodeOptions(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{})
	c.WriteFile("/etc/systemd/system/eth1.service", secondInterface)
	c.Run("systemctl", "enable", "--now", "eth1.service")
	c.WriteFile("/root/cluster.yaml", dualStackOnSecondInterface)
	c.Run("bootstrap", "render", "--asset-dir", cluster.Assets, "--config", "/root/cluster.yaml")
	started := c.Start("--node-name", "007", "--zone", "north", "--alt-names", "Master.Example.com", "--pod-manifest-path", "/srv/pods")
	mentions(t, started.Stderr, "198.51.100.11 on eth1")

	node := func(path string) string { return c.Kubectl("get", "node", "007", "-o", "jsonpath={"+path+"}") }
	same(t, "the addresses", node(`.status.addresses[?(@.type=="InternalIP")].address`), "198.51.100.11 2001:db8:1::11")
	same(t, "the zone", node(`.metadata.labels.topology\.kubernetes\.io/zone`), "north")
	mentions(t, node(".spec.taints"), "node-role.kubernetes.io/control-plane")
	mentions(t, c.Run("ls", "/srv/pods"), "etcd-checkpoint")
	c.Run("kubectl", "--kubeconfig", cluster.Assets+"/auth/kubeconfig", "--tls-server-name", "master.example.com", "get", "--raw", "/readyz")
	c.Eventually("flannel uses the second interface", flannelUses(c, "007", "198.51.100.11"))
	c.Eventually("CoreDNS is ready, with an address of each family", c.Succeeds(
		`kubectl -n kube-system wait --for=condition=Ready pods -l k8s-app=kube-dns --timeout=0
kubectl -n kube-system get pods -l k8s-app=kube-dns -o jsonpath='{.items[0].status.podIPs}' | grep '198.18.*2001:db8:42'`))

	c.PowerCut()
	c.WaitHealthy()
}
