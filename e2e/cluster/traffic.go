//go:build linux

package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/lab"
)

// peer serves its node's name at /name, and at /large a file that takes many packets of the largest size.
const peer = `
apiVersion: v1
kind: Service
metadata: {name: peer-%[1]s}
spec:
  type: NodePort
  ipFamilyPolicy: PreferDualStack
  selector: {app: peer, node: %[1]s}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: peer-%[1]s}
spec:
  selector: {matchLabels: {app: peer, node: %[1]s}}
  template:
    metadata: {labels: {app: peer, node: %[1]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[1]s}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 0
      containers:
        - name: peer
          image: ` + lab.BusyboxImage + `
          command: [sh, -c, "echo %[1]s > /tmp/name; head -c 200000 /dev/zero > /tmp/large; exec httpd -f -p 8080 -h /tmp"]
`

// DeployPeers puts a Deployment and a Service, both named peer-NODE, on each node. It waits until the peers talk.
func (c *Cluster) DeployPeers(nodes ...string) {
	c.t.Helper()
	var manifests []string
	for _, node := range nodes {
		manifests = append(manifests, fmt.Sprintf(peer, node))
	}
	c.Apply(strings.Join(manifests, "---"))
	c.Eventually(fmt.Sprintf("the pods on %v talk to each other", nodes), c.PeersTalk(nodes...))
}

// PeersTalk is the condition that each node's peer reaches the next one's, and the last the first.
func (c *Cluster) PeersTalk(nodes ...string) Condition {
	var conditions []Condition
	for i, node := range nodes {
		conditions = append(conditions, c.PeerReaches(node, nodes[(i+1)%len(nodes)]))
	}
	return All(conditions...)
}

// PeerReaches is the condition that one peer fetches from another in each of the cluster's families: at the pod's
// address, the Service's address and the node port. The Service's name must lead there too, and to each address.
func (c *Cluster) PeerReaches(from, to string) Condition {
	return func(ctx context.Context) error {
		targets, service, err := c.waysTo(ctx, to)
		if err != nil {
			return err
		}
		name := "peer-" + to + ".default.svc.cluster.local"
		var script []string
		for _, target := range append(targets, name) {
			script = append(script, fmt.Sprintf(`test "$(timeout 3 wget -qO- 'http://%s/name')" = %s`, target, to),
				fmt.Sprintf(`test "$(timeout 3 wget -qO- 'http://%s/large' | wc -c)" = 200000`, target))
		}
		for _, address := range service.Spec.ClusterIPs {
			script = append(script, fmt.Sprintf("timeout 3 nslookup %s. | grep -qxF 'Address: %s'", name, address))
		}
		result := c.TryWithInput(strings.Join(script, "\n"), "kubectl", "exec", "-i", "deployment/peer-"+from, "--", "sh", "-exs")
		return result.Err()
	}
}

// waysTo returns each host:port that leads to a node's peer.
func (c *Cluster) waysTo(ctx context.Context, name string) ([]string, *corev1.Service, error) {
	node, err := c.Core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	service, err := c.Core.Services(metav1.NamespaceDefault).Get(ctx, "peer-"+name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	pods, err := c.Core.Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=peer,node=" + name})
	if err != nil {
		return nil, nil, err
	}
	ready := slices.IndexFunc(pods.Items, Ready.reachedBy)
	if ready < 0 {
		return nil, nil, fmt.Errorf("peer-%s has no ready pod", name)
	}
	var targets []string
	for _, address := range pods.Items[ready].Status.PodIPs {
		targets = append(targets, net.JoinHostPort(address.IP, "8080"))
	}
	for _, address := range service.Spec.ClusterIPs {
		targets = append(targets, net.JoinHostPort(address, "80"))
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			targets = append(targets, net.JoinHostPort(address.Address, fmt.Sprint(service.Spec.Ports[0].NodePort)))
		}
	}
	if families := len(node.Spec.PodCIDRs); len(targets) != 3*families {
		return nil, nil, fmt.Errorf("the pod, the Service and the Node should each have %d addresses, and together they have %v", families, targets)
	}
	return targets, service, nil
}
