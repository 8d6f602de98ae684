//go:build linux && lab

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// calicoReleases returns the directories in $KEELSON_CALICO. Each holds one release's calico.yaml and canal.yaml.
func calicoReleases(t *testing.T) []string {
	t.Helper()
	beyondCore(t)
	dirs := filepath.SplitList(os.Getenv("KEELSON_CALICO"))
	if len(dirs) == 0 {
		t.Skip("KEELSON_CALICO names no directory with Calico's manifests: see docs/lab.md")
	}
	return dirs
}

func giveManifest(c *cluster.Cluster, release, provider string) {
	published, err := os.ReadFile(filepath.Join(release, provider+".yaml"))
	c.Must(err)
	c.WriteFile("/root/"+provider+".yaml", string(published))
}

// TestCalicoManifests has a real API server judge each fitted manifest, strictly. No pod of Calico's is created.
func TestCalicoManifests(t *testing.T) {
	releases := calicoReleases(t)
	c := cluster.Up(t, "--network-provider", "none")
	const apply = "kubectl apply --server-side --force-conflicts --validate=strict -o name "
	for _, release := range releases {
		t.Run(filepath.Base(release), func(t *testing.T) {
			c := c.For(t)
			giveManifest(c, release, "calico")
			giveManifest(c, release, "canal")
			// A dry run defines no kind, and the manifest for IPv6 has an IPPool.
			c.Sh(`rm -rf /root/split; mkdir /root/split; cd /root/split; csplit -s ../calico.yaml '/^---/' '{*}'
` + apply + `-f "$(grep -l '^  name: ippools\.' *)"
kubectl wait --for=condition=Established crd --all`)
			for _, provider := range []string{"calico", "canal"} {
				for _, pods := range []string{lab.PodCIDR, lab.PodCIDR6, lab.PodCIDR6 + "," + lab.PodCIDR} {
					c.Run("rm", "-rf", "/root/fitted")
					c.Run("bootstrap", "render", "--asset-dir", "/root/fitted", "--pod-cidr", pods,
						"--network-provider", provider, "--network-manifest", "/root/"+provider+".yaml")
					taken := c.Sh(apply + "--dry-run=server -f /root/fitted/manifests/calico-policies.yaml -f /root/fitted/manifests/" + provider + ".yaml")
					mentions(t, taken, "daemonset.apps/(calico-node|canal)", "deployment.apps/calico-kube-controllers")
					t.Logf("%s for %s: the API takes %d objects", provider, pods, len(strings.Fields(taken)))
				}
			}
		})
	}
}

const (
	calicoCluster = `apiVersion: keelson.dev/v1
kind: Cluster
network: {provider: %[1]s, manifest: %[1]s.yaml, interface: eth1}
addons: {manifests: [felix.yaml]}
`
	// quietFelix keeps Felix from trying to report to its makers.
	quietFelix = `apiVersion: crd.projectcalico.org/v1
kind: FelixConfiguration
metadata: {name: default}
spec: {usageReportingEnabled: false}
`
	closeN2 = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: close-n2}
spec:
  podSelector: {matchLabels: {node: n2}}
  ingress: [{from: [{podSelector: {matchLabels: {friend: "yes"}}}]}]
`
)

// TestCalico runs Calico's own programs on the hosts' second interface, from the first release's images.tar.
func TestCalico(t *testing.T) {
	release := calicoReleases(t)[0]
	images := filepath.Join(release, "images.tar")
	if _, err := os.Stat(images); err != nil {
		t.Skipf("%v: see docs/lab.md", err)
	}
	type step func(t *testing.T, c *cluster.Cluster, agent string)
	for _, row := range []struct {
		provider, agent string
		families        lab.Families
		more            []step
	}{
		{"canal", "canal", lab.DualStack, []step{calicoIsConfined, calicoReturns, calicoIsApplied}},
		{"calico", "calico-node", lab.DualStack, nil},
		{"calico", "calico-node", lab.IPv6, []step{calicoIsConfined, calicoIsReset}},
	} {
		t.Run(row.provider+"-"+string(row.families), func(t *testing.T) {
			c := cluster.Blank(t, lab.Options{Hosts: 2, Families: row.families, SecondInterface: true})
			for _, host := range c.Lab.Hosts() {
				archive, err := os.Open(images)
				c.Must(err)
				_, err = host.RunWithInput(t.Context(), archive, "ctr", "-n", "k8s.io", "images", "import", "--local", "-")
				c.Must(errors.Join(err, archive.Close(), host.Sync(t.Context())))
			}
			deafenEth0(c)
			giveManifest(c, release, row.provider)
			c.WriteFile("/root/felix.yaml", quietFelix)
			c.WriteFile("/root/cluster.yaml", fmt.Sprintf(calicoCluster, row.provider))
			c.Render("--config", "/root/cluster.yaml")
			c.Start("--strict")
			c.Join(c.Invite(), "n2")
			c.DeployPeers("n1", "n2")
			policyIsEnforced(c)
			c.Eventually("Calico's pods are ready", c.Succeeds(
				"kubectl -n kube-system wait --timeout=0 --for=condition=Ready pods -l 'k8s-app in ("+row.agent+", calico-kube-controllers)'"))
			for _, next := range row.more {
				next(t, c, row.agent)
			}
		})
	}
}

func policyIsEnforced(c *cluster.Cluster) {
	c.Apply(closeN2)
	for _, address := range strings.Fields(c.Kubectl("get", "pods", "-l", "node=n2", "-o", "jsonpath={.items[0].status.podIPs[*].ip}")) {
		c.Eventually("the policy keeps n1's pod from "+address, func(context.Context) error {
			result := c.Try("kubectl", "exec", "deployment/peer-n1", "--", "sh", "-c", `nc -w 1 "$0" 8080 </dev/null || echo kept out`, address)
			if !strings.Contains(result.Stdout, "kept out") {
				return errors.New(result.String())
			}
			return nil
		})
	}
	c.Kubectl("label", "pods", "-l", "node=n1", "--overwrite", "friend=yes")
	c.Eventually("the policy lets the same pod in as a friend", c.Succeeds(
		`for address in $(kubectl get pods -l node=n2 -o jsonpath='{.items[0].status.podIPs[*].ip}'); do
kubectl exec deployment/peer-n1 -- nc -w 1 $address 8080; done`))
	c.Kubectl("delete", "networkpolicy", "close-n2", "--ignore-not-found")
}

// calicoIsConfined uses a token like the one that the worker's kubelet gives Calico's pod.
func calicoIsConfined(t *testing.T, c *cluster.Cluster, agent string) {
	token := kubeSystem(c, "create", "token", agent, "--bound-object-kind", "Pod", "--bound-object-name", podOn(c, "n2", agent))
	credentials := rest.AnonymousClientConfig(c.Credentials(layout.AdminKubeconfig))
	credentials.BearerToken = token
	calico, err := corev1client.NewForConfig(c.On("n2").Reach(layout.LocalAPI, credentials))
	c.Must(err)
	patch := func(object, field string) error {
		return calico.RESTClient().Patch(types.MergePatchType).AbsPath("/api/v1", object, "status").Param("dryRun", metav1.DryRunAll).
			Body(fmt.Appendf(nil, `{"metadata": {%q: {"tried": "yes"}}}`, field)).Do(t.Context()).Error()
	}
	mint := func(boundTo *authenticationv1.BoundObjectReference) error {
		plugin := map[string]string{"canal": "canal", "calico-node": "calico-cni-plugin"}[agent]
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: boundTo}}
		_, err := calico.ServiceAccounts(metav1.NamespaceSystem).CreateToken(t.Context(), plugin, request, metav1.CreateOptions{})
		return err
	}
	peer := "namespaces/default/pods/" + c.Kubectl("get", "pods", "-l", "node=n2", "-o", "jsonpath={.items[0].metadata.name}")
	c.Must(errors.Join(patch("nodes/n2", "annotations"), patch(peer, "annotations"), mint(nil)))
	for refusal, err := range map[string]error{
		"only the node that it runs on":  patch("nodes/n1", "annotations"),
		"may not change a node's labels": patch("nodes/n2", "labels"),
		"may not change a pod's labels":  patch(peer, "labels"),
		"on the host's network":          patch("namespaces/kube-system/pods/"+podOn(c, "n1", "kube-proxy"), "annotations"),
		"bound to a pod or a node":       mint(&authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: "n1"}),
	} {
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want the refusal %q", err, refusal)
		}
	}
}

func calicoReturns(t *testing.T, c *cluster.Cluster, _ string) {
	cutAndTalkAgain(t, c, "n1", "n2")
}

func calicoIsApplied(t *testing.T, c *cluster.Cluster, agent string) {
	mentions(t, c.Run("bootstrap", "apply", "--config", cluster.Assets+"/cluster.yaml"), "No changes")
	stored := c.Run("bootstrap", "config", "get")
	mentions(t, stored, "manifestDigest: [0-9a-f]{64}")
	again := c.TryWithInput(stored, "bootstrap", "apply", "--config", "-")
	c.Must(again.Err())
	mentions(t, again.Output(), "objects are left as they are")

	// The file restores what was deleted, and brings its own changes.
	kubeSystem(c, "delete", "poddisruptionbudget", "calico-kube-controllers")
	c.Sh(`sed -i 's/cpu: 250m/cpu: 240m/' ` + cluster.Assets + "/network-manifest.yaml")
	c.Run("bootstrap", "apply", "--config", cluster.Assets+"/cluster.yaml")
	kubeSystem(c, "get", "poddisruptionbudget", "calico-kube-controllers")
	mentions(t, kubeSystem(c, "get", "daemonset", agent, "-o", "jsonpath={..requests.cpu}"), "240m")
	stale := c.TryWithInput(stored, "bootstrap", "apply", "--config", "-")
	mentions(t, stale.Stderr, "not that of the manifest which the cluster runs")
}

func calicoIsReset(t *testing.T, c *cluster.Cluster, _ string) {
	const traces = `ls -d /etc/cni/net.d/* /var/lib/calico /run/calico 2>/dev/null || true
ip -o link | grep -o ' [a-z0-9.-]*cali[a-z0-9]*' || true
ip -4 route show proto 80; ip -6 route show proto 80`
	n2 := c.On("n2")
	mentions(t, n2.Sh(traces), "calico-kubeconfig", "vxlan-v6.calico", "blackhole")
	n2.Run("bootstrap", "reset", "--yes")
	same(t, "what reset leaves of Calico", n2.Sh(traces), "")
}
