//go:build linux && lab

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/token"
)

const cloudConfig = `apiVersion: keelson.dev/v1
kind: Cluster
scaling: {reuseNames: true}
addons:
  manifests: [cloud.yaml]
  clusterAutoscaler: {enabled: true, provider: externalgrpc}
`

// cloudManager is placed and authorized as a cloud's controller manager is. The scenario gives it its commands.
const cloudManager = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: cloud, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cloud}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, watch, patch, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cloud}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cloud}
subjects: [{kind: ServiceAccount, name: cloud, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cloud, namespace: kube-system}
spec:
  selector: {matchLabels: {app: cloud}}
  template:
    metadata: {labels: {app: cloud}}
    spec:
      hostNetwork: true
      serviceAccountName: cloud
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}
      containers:
        - name: cloud
          image: ` + lab.BusyboxImage + `
          command: [sleep, "86400"]
          volumeMounts: [{name: kubectl, mountPath: /bin/kubectl}]
      volumes: [{name: kubectl, hostPath: {path: /usr/bin/kubectl}}]
`

const (
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	autoscaler    = "system:serviceaccount:kube-system:cluster-autoscaler"
)

// TestCloud runs a cluster with an external cloud provider. It starts with an autoscaler whose image cannot be had.
func TestCloud(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, 3, func(c *cluster.Cluster) {
		c.WriteFile("/root/cluster.yaml", cloudConfig)
		c.WriteFile("/root/cloud.yaml", cloudManager)
		c.Render("--config", "/root/cluster.yaml", "--cloud-provider", "external")
		c.Start("--strict", "--required-pods", "kube-system/cloud,kube-system/coredns")
	})
	t.Run("autoscaler", func(t *testing.T) { autoscalerComesAndGoes(t, shared.Use(t)) })
	t.Run("power cut", func(t *testing.T) {
		c := shared.Use(t)
		c.PowerCut()
		c.WaitHealthy()
	})
	var g group
	t.Run("wrong checksum", func(t *testing.T) { g.wrongChecksum(t, shared.Use(t)) })
	t.Run("before the cloud", func(t *testing.T) { g.uninitialized(t, shared.Use(t)) })
	t.Run("after the cloud", func(t *testing.T) { g.initialized(t, shared.Use(t)) })
}

func autoscalerComesAndGoes(t *testing.T, c *cluster.Cluster) {
	mentions(t, c.Run("bootstrap", "status"), "cluster-autoscaler[^\n]*0 of 1 pods")

	// busybox stands in for the program, and prints what it was given.
	kubeSystem(c, "create", "secret", "generic", "cloud", "--from-literal=KEY=hush")
	on := withSetting(c, storedConfig(c), fields{
		"enabled": true, "provider": "aws", "credentialsSecret": "cloud", "env": fields{"REGION": "007 $(KEY)"},
		"nodeGroups": []any{fields{"name": "a: $b", "min": int64(0), "max": int64(5)}},
	}, "addons", "clusterAutoscaler")
	on = withSetting(c, on, fields{
		"image": lab.BusyboxImage, "extraArgs": []any{"--expander=least-waste"},
		"files": []any{fields{"path": "/etc/cloud.conf", "content": "from a file", "secret": true}},
		"patches": []any{fields{"spec": fields{"template": fields{"spec": fields{"terminationGracePeriodSeconds": int64(0), "containers": []any{fields{
			"name": "cluster-autoscaler", "livenessProbe": nil,
			"command": []any{"sh", "-c", `printf '%s|' "$@" "$REGION" "$KEY"; cat /etc/cloud.conf; echo; exec sleep 86400`, "sh"},
		}}}}}}},
	}, "components", "cluster-autoscaler")
	off := withSetting(c, on, false, "addons", "clusterAutoscaler", "enabled")
	objects := func() string {
		return c.Sh("kubectl get -A -o name deployment,sa,secret,role,rolebinding,clusterrole,clusterrolebinding," +
			"validatingadmissionpolicy,validatingadmissionpolicybinding >/root/objects; grep -E 'cluster-autoscaler|keelson-autoscaler' /root/objects || true")
	}
	applyConfig(t, c, 0, off)
	same(t, "what is left of the autoscaler", objects(), "")
	applyConfig(t, c, 0, on)
	same(t, "what the program got", kubeSystem(c, "logs", "deployment/cluster-autoscaler"),
		"--cloud-provider=aws|--nodes=0:5:a: $b|--expander=least-waste|007 $(KEY)|hush|from a file")

	autoscalerHasItsRights(t, c)
	autoscalerIsConfined(t, c)

	applyConfig(t, c, 0, off)
	same(t, "what is left of the autoscaler", objects(), "")
}

// autoscalerHasItsRights asks about what upstream's manifests grant and its program uses, and about what it must not do.
func autoscalerHasItsRights(t *testing.T, c *cluster.Cluster) {
	for want, requests := range map[bool][]string{
		true: {
			"list,watch namespaces,nodes,pods,services,replicationcontrollers,persistentvolumes,persistentvolumeclaims",
			"list,watch daemonsets.apps,replicasets.apps,statefulsets.apps,jobs.batch,poddisruptionbudgets.policy",
			"list,watch storageclasses.storage.k8s.io,csinodes.storage.k8s.io,csidrivers.storage.k8s.io",
			"list,watch csistoragecapacities.storage.k8s.io,volumeattachments.storage.k8s.io",
			"list,watch resourceslices.resource.k8s.io,resourceclaims.resource.k8s.io,deviceclasses.resource.k8s.io",
			"get nodes,pods", "update nodes", "create pods/eviction", "create,patch events",
			"create,list,watch configmaps kube-system", "get,update,delete configmaps kube-system cluster-autoscaler-status",
			"create leases.coordination.k8s.io kube-system", "get,update leases.coordination.k8s.io kube-system cluster-autoscaler",
		},
		false: {
			"get,list secrets kube-system", "create pods,pods/exec,serviceaccounts/token kube-system", "update pods/status,nodes/status",
			"create,delete,patch nodes", "get nodes/proxy", "update,delete configmaps kube-system keelson-servers",
			"get,create configmaps keelson-nodes", "update leases.coordination.k8s.io kube-system keelson-controller",
		},
	} {
		for _, request := range requests {
			words := append(strings.Fields(request), "", "")
			for verb := range strings.SplitSeq(words[0], ",") {
				for kind := range strings.SplitSeq(words[1], ",") {
					kind, subresource, _ := strings.Cut(kind, "/")
					resource, group, _ := strings.Cut(kind, ".")
					review := asJSON(c, fields{"spec": fields{"user": autoscaler, "resourceAttributes": fields{
						"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": words[2], "name": words[3],
					}}})
					answer, err := c.Core.RESTClient().Post().AbsPath("/apis/authorization.k8s.io/v1/subjectaccessreviews").
						SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body([]byte(review)).DoRaw(t.Context())
					c.Must(err)
					if strings.Contains(string(answer), `"allowed":true`) != want {
						t.Errorf("want allowed to be %t: %s", want, answer)
					}
				}
			}
		}
	}
}

func autoscalerIsConfined(t *testing.T, c *cluster.Cluster) {
	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: spare}}")
	const doomed = `{"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}]}}`
	for _, attempt := range []struct{ node, change, refusal string }{
		{"spare", doomed, ""},
		{"spare", `{"spec": {"unschedulable": true}, "metadata": {"labels": {"pool": "a"}, "annotations": {"pool": "a"}}}`, ""},
		{"n1", `{"metadata": {"labels": {"pool": "a"}}}`, ""},
		{"spare", `{"metadata": {"labels": {"` + cluster.RoleLabel + `": ""}}}`, "roles"},
		{"spare", `{"metadata": {"labels": {"node-role.kubernetes.io/etcd": ""}}}`, "roles"},
		{"n1", `{"metadata": {"labels": {"` + cluster.RoleLabel + `": null}}}`, "roles"},
		{"n1", `{"metadata": {"annotations": {"keelson.dev/progress": null}}}`, "annotations"},
		{"n1", strings.Replace(doomed, "[", `[{"key": "`+uninitialized+`", "value": "true", "effect": "NoSchedule"}, `, 1), "demote it first"},
		{"n1", `{"spec": {"unschedulable": true}}`, "demote it first"},
	} {
		// It may update a Node, and not patch one.
		result := c.Try("sh", "-ec", `kubectl patch node "$1" --dry-run=client --type=merge -p "$2" -o json | grep -v '"resourceVersion"' >/root/node.json
kubectl replace --as "$3" --validate=false --dry-run=server -f /root/node.json`, "sh", attempt.node, attempt.change, autoscaler)
		if (result.Status == 0) != (attempt.refusal == "") || !strings.Contains(result.Stderr, attempt.refusal) {
			t.Errorf("want the refusal %q:\n%v", attempt.refusal, result)
		}
	}
	c.Kubectl("delete", "node", "spare")
	create := []string{"kubectl", "--as", autoscaler, "-n", "kube-system", "create", "--dry-run=server", "configmap"}
	c.Run(append(create, "cluster-autoscaler-status")...)
	mentions(t, c.Expect(1, append(create, "keelson-servers")...).Stderr, "may create only")
}

// group is a cluster's scaling groups: n2 is to be a worker, and n3 a master.
type group struct {
	files  cluster.FileServer
	worker string
}

func (g *group) userData(c *cluster.Cluster, flags ...string) string {
	if c.Try("test", "-d", cluster.FilesDir).Status != 0 {
		g.files = c.ServeFiles()
		c.Sh("cd " + cluster.FilesDir + "; mkdir bucket; cp /usr/local/bin/bootstrap .; tar -C /usr/local -c bin | gzip -1 >bucket/keelson.tar.gz")
	}
	words := []string{"bootstrap", "token", "create", "--cloud-init", "--ttl", "8760h"}
	for _, flag := range flags {
		words = append(words, strings.Replace(flag, "FILES", g.files.URL, 1))
	}
	return c.Run(words...) + "\n"
}

// grow has the two machines join through cloud-init, unless they have.
func (g *group) grow(t *testing.T, c *cluster.Cluster) {
	if c.Kubectl("get", "node", "n2", "--ignore-not-found") != "" {
		return
	}
	g.worker = g.userData(c, "--download", "FILES/bootstrap")
	master := g.userData(c, "--role", "control-plane",
		"--download", "s3://bucket/keelson.tar.gz", "--download-endpoint", "FILES", "--sha256-of", cluster.FilesDir+"/bucket/keelson.tar.gz")
	began := time.Now()
	c.On("n2").Launch(g.worker, g.files)
	c.On("n3").Launch(master, g.files)
	hasJoined(t, c.On("n2"), g.worker, "downloading the programs.*serves as worker")
	hasJoined(t, c.On("n3"), master, "serves as control-plane")
	t.Logf("both had joined %s after their launch", cluster.Since(began))
	c.WaitMasters("n1", "n3")
}

func (g *group) wrongChecksum(t *testing.T, c *cluster.Cluster) {
	n2, userData := c.On("n2"), g.userData(c, "--download", "FILES/bootstrap", "--sha256", strings.Repeat("0", 64))
	n2.Launch(userData, g.files)
	if succeeded, output := n2.AwaitCloudInit(); succeeded || !strings.Contains(output, "nothing was installed") {
		t.Fatalf("cloud-init succeeded: %t\n%s", succeeded, output)
	}
	same(t, "what was installed", n2.Sh("find /usr/local/bin /usr/local/lib/keelson /etc/kubernetes -type f"), "")
	n2.Wipe()
}

func (g *group) uninitialized(t *testing.T, c *cluster.Cluster) {
	g.grow(t, c)
	mentions(t, c.Run("bootstrap", "status"), "n1, n2, n3 until a cloud controller manager")
	kubeletsAnswer(c)
	same(t, "the nodes that must not be scaled down", protectedNodes(c), "n1 n3")
	c.Node("promote", "n2")
	same(t, "the nodes that must not be scaled down", protectedNodes(c), "n1 n2 n3")
	c.Node("demote", "n2", "--yes")
}

func (g *group) initialized(t *testing.T, c *cluster.Cluster) {
	g.grow(t, c)
	n2, n3 := c.On("n2"), c.On("n3")
	t.Log("the cloud initializes the nodes, and calls the own addresses of two external")
	initialize(c, "n1", c.Host.Address(), "203.0.113.11")
	for node, internal := range map[*cluster.Cluster]string{n2: "192.0.2.112", n3: "192.0.2.113"} {
		node.Run("ip", "address", "add", internal+"/24", "dev", "eth0")
		initialize(c, node.Host.Name(), internal, node.Host.Address())
	}
	kubeletsAnswer(c)
	c.WaitMasters("n1", "n3")
	same(t, "the nodes that must not be scaled down", protectedNodes(c), "n1 n3")
	kubeSystem(c, "delete", "pod", "-l", "k8s-app=kube-flannel")
	c.Eventually("flannel uses the cloud's address", flannelUses(c, "n3", "192.0.2.113"))
	c.Kubectl("cordon", "n1", "n2")
	c.DeployWeb() // on n3, while CoreDNS is on n1
	c.Kubectl("uncordon", "n1", "n2")

	t.Log("a worker moves to an address that the cloud has yet to report")
	n2.Run("ip", "address", "add", "192.0.2.122/24", "dev", "eth0")
	n2.Node("readdress", "--address", "192.0.2.122")
	same(t, "its Node's address", internalAddress(c, "n2"), "192.0.2.122")
	kubeletsAnswer(c)

	t.Log("its successor has the same name and address, and loses power while it waits for them")
	n2.Wipe()
	n2.BootWithAddress("192.0.2.122")
	n2.Launch(g.worker, g.files)
	c.Eventually("it is refused while the old Node exists", n2.Succeeds("grep 'the name n2 is taken' "+cluster.CloudInitOutput))
	c.Must(n2.Host.Sync(t.Context()))
	n2.Cut()
	asCloud(c, "delete", "node", "n2")
	mentions(t, c.Try("bootstrap", "status").Stdout, "addresses to new machines: n2;")
	n2.Boot()
	hasJoined(t, n2, g.worker, "serves as worker")
	c.WaitMasters("n1", "n3")
}

// hasJoined also checks that only root can read the token, and that no log has it.
func hasJoined(t *testing.T, c *cluster.Cluster, userData, want string) {
	t.Helper()
	succeeded, output := c.AwaitCloudInit()
	if !succeeded {
		t.Fatalf("cloud-init failed:\n%s", output)
	}
	mentions(t, output, want)
	secret, err := token.Parse(regexp.MustCompile(`keelson1\.\S+`).FindString(userData))
	c.Must(err)
	holders := c.Run("sh", "-c", `grep -rlFZ "$1" /var/lib/cloud /var/lib/keelson /var/log /run/cloud-init /etc /tmp | xargs -0 stat -c '%a %n'`, "sh", secret.Secret)
	for line := range strings.Lines(holders) {
		if !matches(line, `^[4-7]00 /(var/lib/cloud/(seed|instances)|run/cloud-init)/`) {
			t.Errorf("the token is in %s", line)
		}
	}
}

// kubeletsAnswer waits until exec and logs work on every node.
func kubeletsAnswer(c *cluster.Cluster) {
	c.Eventually("exec and logs work on every node", c.Succeeds(`
pods=$(kubectl -n kube-system get pods -l k8s-app=kube-flannel -o name)
test "$(echo "$pods" | wc -l)" = 3
for pod in $pods; do kubectl -n kube-system exec "$pod" -- true; kubectl -n kube-system logs --tail=1 "$pod"; done`))
}

func protectedNodes(c *cluster.Cluster) string {
	return c.Kubectl("get", "nodes", "-o", `jsonpath={.items[?(@.metadata.annotations.cluster-autoscaler\.kubernetes\.io/scale-down-disabled=="true")].metadata.name}`)
}

func asCloud(c *cluster.Cluster, args ...string) {
	c.Kubectl(append([]string{"-n", "kube-system", "exec", "deployment/cloud", "--", "kubectl"}, args...)...)
}

// initialize makes the writes of upstream's node controller.
func initialize(c *cluster.Cluster, node, internal, external string) {
	asCloud(c, "patch", "node", node, "-p", fmt.Sprintf(`{"spec": {"providerID": "lab:///%s"}}`, node))
	asCloud(c, "taint", "node", node, uninitialized+"-")
	asCloud(c, "patch", "node", node, "--subresource=status", "--type=merge", "-p", asJSON(c, fields{"status": fields{"addresses": []fields{
		{"type": "ExternalIP", "address": external}, {"type": "InternalIP", "address": internal}, {"type": "Hostname", "address": node + ".cloud.example"},
	}}}))
}
