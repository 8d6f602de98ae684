//go:build linux && lab

package e2e

import (
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/pkg/pki"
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

// TestExternalEtcd starts a cluster, by bootkube's flags, on an etcd that is none of its own.
func TestExternalEtcd(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{})
	authority, err := pki.NewAuthority("external etcd", time.Now())
	c.Must(err)
	key, err := pki.NewKey()
	c.Must(err)
	cert, err := authority.Issue(pki.Request{CommonName: "etcd", Names: []string{c.Host.Address()}, Server: true, Client: true}, key, time.Now())
	c.Must(err)
	keyPEM, err := pki.EncodeKey(key)
	c.Must(err)
	const dir = "/var/external"
	c.WriteFile(dir+"/ca.crt", string(pki.EncodeCerts(authority.Cert)))
	c.WriteFile(dir+"/etcd.crt", string(pki.EncodeCerts(cert)))
	c.WriteFile(dir+"/etcd.key", string(keyPEM))
	server := "https://" + c.Host.Address() + ":3379"
	c.Run("ctr", "-n", "k8s.io", "run", "--detach", "--net-host", "--null-io", "--mount", "type=bind,options=rbind:rw,src="+dir+",dst="+dir,
		"registry.k8s.io/etcd:3.7.0-0", "external", "/usr/local/bin/etcd", "--data-dir="+dir+"/data",
		"--listen-client-urls="+server, "--advertise-client-urls="+server, "--client-cert-auth",
		"--trusted-ca-file="+dir+"/ca.crt", "--cert-file="+dir+"/etcd.crt", "--key-file="+dir+"/etcd.key")

	c.Render("--etcd-servers", server, "--etcd-ca-path", dir+"/ca.crt", "--etcd-certificate-path", dir+"/etcd.crt", "--etcd-private-key-path", dir+"/etcd.key")
	c.Start()
	c.Run("bootstrap", "status")
	same(t, "etcd's DaemonSet", kubeSystem(c, "get", "daemonset", "etcd", "--ignore-not-found"), "")
	same(t, "etcd's directory, which the checkpointer's mount creates", c.Run("ls", "-A", "/var/lib/etcd"), "")
	c.NewDeploymentGetsPod(cluster.Ready)
}
