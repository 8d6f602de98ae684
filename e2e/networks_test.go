//go:build linux && lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// internalIPsAre is the condition that a Node shows just these addresses, in this order.
func internalIPsAre(c *cluster.Cluster, node string, addresses ...string) cluster.Condition {
	return c.Succeeds(fmt.Sprintf(`set -x; test "$(kubectl get node %s -o jsonpath='{.status.addresses[?(@.type=="InternalIP")].address}')" = '%s'`,
		node, strings.Join(addresses, " ")))
}

// flannelAnnouncesAll is the condition that other nodes send a node's pod traffic to these addresses.
func flannelAnnouncesAll(c *cluster.Cluster, node string, addresses ...string) cluster.Condition {
	script := "set -x"
	for _, address := range addresses {
		key := "public-ip"
		if strings.Contains(address, ":") {
			key += "v6"
		}
		script += fmt.Sprintf("\n"+`test "$(kubectl get node %s -o jsonpath='{.metadata.annotations.flannel\.alpha\.coreos\.com/%s}')" = %s`, node, key, address)
	}
	return c.Succeeds(script)
}

// deafenEth0 makes every host drop what comes in on the interface that has its default route, until it next boots.
func deafenEth0(c *cluster.Cluster) {
	for _, host := range c.Lab.Hosts() {
		c.On(host.Name()).Run("nft", "table inet deaf { chain in { type filter hook prerouting priority -500; iifname eth0 drop; }; }")
	}
}

// cutAndTalkAgain cuts the power of all the hosts, and waits until the cluster is healthy and the peers talk.
func cutAndTalkAgain(t *testing.T, c *cluster.Cluster, hosts ...string) {
	t.Helper()
	powerOn := c.PowerCutTogether(hosts...)
	// Not WaitHealthy: the kernel shortens the name of Calico's controller to that of the controller manager, which it counts.
	c.Eventually("the cluster is healthy", c.StatusIsHealthy)
	c.Eventually("the pods talk again", c.PeersTalk(hosts...))
	t.Logf("the pods talk again %s after the power came back", cluster.Since(powerOn))
}

func TestDualStack(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2, Families: lab.DualStack})
	n2 := c.On("n2")
	// n1 has its IPv6 route from a router, which forwarding must not take from it.
	const advertised = "ip -6 route show default proto ra | grep ."
	c.Sh("ip -6 route del default")
	c.Must(c.Lab.AdvertiseRouter(t.Context()))
	c.Eventually("n1 has a route from the router", c.Succeeds(advertised))
	// n2 has a newer address that is not to be the node's, as a floating one would be.
	n2.Sh("ip address add 2001:db8::f00/64 dev eth0 nodad")

	c.Render()
	c.Start()
	c.Sh(advertised)
	invitation := c.Invite()

	n2.Sh("ip -6 address flush dev eth0 scope global")
	mentions(t, n2.Expect(1, invitation.Command()...).Stderr, "both address families", "Nothing was changed")
	n2.Sh("ip address add 2001:db8::12/64 dev eth0 nodad; ip address add 2001:db8::f00/64 dev eth0 nodad; ip -6 route replace default via " + lab.Gateway6)
	c.Join(invitation, "n2")

	for _, host := range c.Lab.Hosts() {
		addresses := host.Addresses("eth0")
		c.Eventually(host.Name()+" has both addresses", cluster.All(internalIPsAre(c, host.Name(), addresses...), flannelAnnouncesAll(c, host.Name(), addresses...)))
	}
	c.DeployPeers("n1", "n2")
	same(t, "the pods' MTU", c.Kubectl("exec", "deployment/peer-n1", "--", "cat", "/sys/class/net/eth0/mtu"), c.Run("cat", "/sys/class/net/flannel-v6.1/mtu"))
}

func TestIPv6Only(t *testing.T) {
	beyondCore(t)
	hosts := []string{"n1", "n2"}
	c := cluster.Blank(t, lab.Options{Hosts: len(hosts), Families: lab.IPv6})
	c.Render()
	c.Start()
	c.JoinMasters("n2")
	c.WaitMasters(hosts...)
	for _, host := range c.Lab.Hosts() {
		c.Eventually(host.Name()+" has its one address", internalIPsAre(c, host.Name(), host.Address()))
		c.Eventually(host.Name()+" takes a write at that address", c.On(host.Name()).Direct().Writes)
	}
	c.Run("kubectl", "--kubeconfig", cluster.Assets+"/auth/kubeconfig", "get", "--raw", "/readyz")
	c.DeployPeers(hosts...)

	cutAndTalkAgain(t, c, hosts...)
	c.WaitMasters(hosts...)
}

// TestTwoInterfaces builds a cluster on eth1 while eth0, which has the default routes, carries nothing. IPv6 is its first family.
func TestTwoInterfaces(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2, Families: lab.DualStack, SecondInterface: true})
	deafenEth0(c)
	c.Render("--pod-cidr", lab.PodCIDR6+","+lab.PodCIDR, "--service-cidr", lab.ServiceCIDR6+","+lab.ServiceCIDR)
	mentions(t, c.Expect(1, cluster.StartCommand("--interface", "eth7")...).Stderr, `no interface "eth7"`, "2001:db8:1::11 on eth1")
	mentions(t, c.Start("--interface", "eth1").Stderr, "2001:db8:1::11 on eth1")

	n2, invitation := c.On("n2"), c.Invite("--role", "control-plane")
	mentions(t, n2.Expect(0, invitation.Command("--dry-run")...).Stderr, "2001:db8:1::12 on eth1, which has the route")
	mentions(t, n2.Expect(0, invitation.Command("--address", "2001:db8:1::12")...).Stderr, "2001:db8:1::12 on eth1, as given")
	c.WaitMasters("n1", "n2")

	for _, host := range c.Lab.Hosts() {
		addresses := host.Addresses("eth1")
		slices.Reverse(addresses)
		c.Eventually(host.Name()+" is on eth1", cluster.All(internalIPsAre(c, host.Name(), addresses...), flannelAnnouncesAll(c, host.Name(), addresses...)))
		c.Run("kubectl", "--server", "https://"+addresses[1]+":6443", "get", "--raw", "/readyz")
	}
	same(t, "etcd's peer listener", c.Sh("ss -Hltn 'sport = :2380' | tr -s ' ' | cut -d' ' -f4"), "[2001:db8:1::11]:2380")
	c.Eventually("the API servers advertise eth1", c.Succeeds(
		`set -x; test "$(kubectl get endpointslice kubernetes -o jsonpath='{.endpoints[*].addresses[0]}')" = '2001:db8:1::11 2001:db8:1::12'`))
	c.DeployPeers("n1", "n2")

	// Only n2's address of the second family changes.
	n2.Sh("ip address del 198.51.100.12/24 dev eth1; ip address add 198.51.100.22/24 dev eth1")
	n2.Run("bootstrap", "node", "readdress", "--address", "2001:db8:1::12")
	c.Eventually("n2 has its new address, and the pods talk", cluster.All(
		internalIPsAre(c, "n2", "2001:db8:1::12", "198.51.100.22"), flannelAnnouncesAll(c, "n2", "198.51.100.22"), c.PeersTalk("n1", "n2")))
	c.Kubectl("--server", "https://198.51.100.22:6443", "get", "--raw", "/readyz")
}

// ownNetwork is a whole pod network: point-to-point links, and a plain route to each other host's pods.
// It waits for a label, so that the nodes can be seen without it.
const ownNetwork = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: own-network, namespace: kube-system}
spec:
  selector: {matchLabels: {app: own-network}}
  template:
    metadata: {labels: {app: own-network}}
    spec:
      hostNetwork: true
      nodeSelector: {network: wanted}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 0
      containers:
        - name: routes
          image: ` + lab.BusyboxImage + `
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          volumeMounts: [{name: cni, mountPath: /cni}]
          command:
            - sh
            - -ec
            - |
              own=$(hostname | tr -d n)
              for n in 1 2; do [ $n = $own ] || ip route replace 198.18.10$n.0/24 via 192.0.2.1$n; done
              cat > /cni/new <<EOF
              {"cniVersion": "0.4.0", "name": "own", "plugins": [{"type": "ptp", "ipam":
                {"type": "host-local", "subnet": "198.18.10$own.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
              EOF
              mv /cni/new /cni/10-own.conflist
              exec sleep 86400
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
`

func TestOwnNetwork(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2})
	c.WriteFile("/root/network.yaml", ownNetwork)
	c.WriteFile("/root/cluster.yaml", "apiVersion: keelson.dev/v1\nkind: Cluster\nnetwork: {provider: none}\naddons: {manifests: [network.yaml]}\n")
	c.Render("--config", "/root/cluster.yaml")
	c.Start()
	c.Join(c.Invite(), "n2")
	if c.NodeIsReady("n2")(t.Context()) == nil {
		t.Fatal("n2 is ready before it has a pod network")
	}
	same(t, "flannel", kubeSystem(c, "get", "daemonset", "kube-flannel", "--ignore-not-found"), "")

	c.Kubectl("label", "nodes", "--all", "--overwrite", "network=wanted")
	c.DeployPeers("n1", "n2")
	mentions(t, c.Kubectl("get", "pods", "-l", "node=n2", "-o", "jsonpath={.items[0].status.podIP}"), `^198\.18\.102\.`)
	c.WaitHealthy()
}
