//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/pkg/pki"
)

// callers run on every node, so that each path between two hosts is tried.
const callers = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: caller}
spec:
  selector: {matchLabels: {app: caller}}
  template:
    metadata: {labels: {app: caller}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: caller, image: "` + lab.BusyboxImage + `", command: [sleep, "86400"]}]
`

func serviceAcrossHosts(t *testing.T, c *cluster.Cluster) {
	c.Apply(callers)
	c.DeployWeb()
	t.Logf("the server is on %s", c.Kubectl("get", "pods", "-l", "app=web", "-o", "jsonpath={.items[*].spec.nodeName}"))
	for _, node := range everyone {
		c.Eventually("a pod on "+node+" reaches the server by its Service's name", c.Succeeds(fmt.Sprintf(
			`pod=$(kubectl get pods -l app=caller --field-selector spec.nodeName=%s -o name)
kubectl exec "$pod" -- timeout 3 wget -qO- http://web.default.svc.cluster.local/ | grep -x %q`, node, cluster.Greeting)))
	}
	c.Kubectl("delete", "--ignore-not-found", "daemonset/caller", "deployment/web", "deployment/client", "service/web")
}

func kubeconfigForPeople(t *testing.T, c *cluster.Cluster) {
	const file = "/root/person.conf"
	issued := c.Run("bootstrap", "kubeconfig", "--ttl", "1h")
	config, err := clientcmd.Load([]byte(issued))
	c.Must(err)
	// The worker has no other credentials of an administrator.
	desk := c.On(worker)
	desk.WriteFile(file, issued)
	var servers []string
	for name, entry := range config.Contexts {
		servers = append(servers, config.Clusters[entry.Cluster].Server)
		same(t, "the rights in "+name, desk.Kubectl("--kubeconfig", file, "--context", name, "auth", "can-i", "*", "*"), "yes")
	}
	for _, master := range masters {
		mentions(t, strings.Join(servers, " "), "https://"+c.Lab.Host(master).Address()+":6443")
	}
	certs, err := pki.ParseCerts(config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].ClientCertificateData)
	c.Must(err)
	if left := time.Until(certs[0].NotAfter); left > time.Hour || left < 50*time.Minute {
		t.Fatalf("a certificate for one hour is good for %s", left)
	}
	desk.Run("bootstrap", "status", "--kubeconfig", file)

	desk.WriteFile(file, c.Run("bootstrap", "kubeconfig", "--user", "ada"))
	mentions(t, desk.Expect(1, "kubectl", "--kubeconfig", file, "get", "pods").Stderr, `forbidden: User "ada"`)
	c.Kubectl("create", "rolebinding", "ada", "--clusterrole=view", "--user=ada")
	desk.Eventually("ada has the rights that she was given", desk.Succeeds("kubectl --kubeconfig "+file+" get pods"))
	desk.Run("rm", file)
}

const budgeted = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      nodeSelector: {ledger: welcome}
      terminationGracePeriodSeconds: 0
      containers: [{name: ledger, image: "` + lab.BusyboxImage + `", command: [sleep, "86400"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger}
spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}
`

func drainWithinBudget(t *testing.T, c *cluster.Cluster) {
	runsOn := func(node string) cluster.Condition {
		return cluster.All(c.PodIs("ledger", cluster.Ready), func(ctx context.Context) error {
			pods, err := c.Core.Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=ledger"})
			if err == nil && (len(pods.Items) != 1 || pods.Items[0].Spec.NodeName != node || pods.Items[0].DeletionTimestamp != nil) {
				err = fmt.Errorf("want one pod, on %s:\n%s", node, c.Kubectl("get", "pods", "-o", "wide"))
			}
			return err
		})
	}
	c.Kubectl("label", "--overwrite", "node", worker, "ledger=welcome")
	c.Apply(budgeted)
	c.Eventually("the pod runs on the worker", runsOn(worker))
	c.Kubectl("label", "--overwrite", "node", "n3", "ledger=welcome")

	mentions(t, c.Expect(1, "bootstrap", "node", "drain", worker, "--yes", "--timeout", "8s").Stderr, "ledger", "budget")
	c.Must(runsOn(worker)(t.Context()))

	c.Kubectl("patch", "pdb", "ledger", "--type=merge", "-p", `{"spec": {"minAvailable": 0}}`)
	c.Node("drain", worker, "--yes")
	same(t, "the pod on the drained node", c.Kubectl("get", "pods", "-l", "app=ledger", "--field-selector", "spec.nodeName="+worker, "-o", "name"), "")
	c.Eventually("the pod has moved", runsOn("n3"))

	// A drained master goes on serving, and the pod can only go back to the worker.
	c.Node("uncordon", worker)
	c.Node("drain", "n3", "--yes")
	c.Eventually("the pod has moved back", runsOn(worker))
	c.Must(c.MastersServe(masters...)(t.Context()))
	c.Node("uncordon", "n3")
	same(t, "the cordoned nodes", c.Kubectl("get", "nodes", "--field-selector", "spec.unschedulable=true", "-o", "name"), "")
	c.Kubectl("delete", "--ignore-not-found", "deployment/ledger", "pdb/ledger")
	c.WaitMasters(masters...)
}
