//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/component"
)

// shopManifests are in the order in which they cannot be applied.
const shopManifests = `
apiVersion: shop.example.com/v1
kind: Widget
metadata: {name: first, namespace: shop}
spec: {colour: teal}
---
apiVersion: v1
kind: Pod
metadata: {name: till, namespace: shop}
spec:
  containers: [{name: till, image: "` + lab.BusyboxImage + `", command: [sleep, "86400"]}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.shop.example.com}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
`

// TestCluster starts one master, and uses it.
func TestCluster(t *testing.T) {
	shared := cluster.Share(t, func(c *cluster.Cluster) {
		c.Render()
		c.WriteFile(cluster.Assets+"/manifests/shop.yaml", shopManifests)
		c.Start("--required-pods", "shop/till")
	})

	t.Run("hand-off", func(t *testing.T) {
		c := shared.Use(t)
		// With no wait: all this is what start's exit means.
		c.Must(c.Healthy(t.Context()))
		nothingTemporaryIsLeft(t, c)
		nothingHasCrashed(t, c)
	})

	t.Run("own manifests", func(t *testing.T) {
		c := shared.Use(t)
		same(t, "the required pod's phase", c.Kubectl("-n", "shop", "get", "pod/till", "-o", "jsonpath={.status.phase}"), "Running")
		same(t, "the widget's colour", c.Kubectl("-n", "shop", "get", "widget/first", "-o", "jsonpath={.spec.colour}"), "teal")
	})

	t.Run("workload", func(t *testing.T) {
		c := shared.Use(t)
		c.DeployWeb()
		same(t, "the log", c.Kubectl("logs", "deployment/web"), cluster.Greeting)
		same(t, "the output of exec", c.Kubectl("exec", "deployment/web", "--", "cat", "/tmp/index.html"), cluster.Greeting)
		same(t, "the page through port-forward", c.Sh(`kubectl port-forward deployment/web 18080:8080 >&2 &
trap 'kill $!' EXIT
curl -fsS --retry 20 --retry-delay 1 --retry-connrefused http://127.0.0.1:18080/`), cluster.Greeting)
	})

	t.Run("encrypted secrets", func(t *testing.T) {
		c := shared.Use(t)
		c.Kubectl("create", "secret", "generic", "password", "--from-literal=password=swordfish")
		stored := etcdctl(c, "get", "/registry/secrets/default/password", "--print-value-only")
		if !strings.HasPrefix(stored, "k8s:enc:") || strings.Contains(stored, "swordfish") {
			t.Fatalf("etcd holds %q", stored)
		}
	})

	t.Run("roles are guarded", func(t *testing.T) {
		c := shared.Use(t)
		patchStatus := func(field, key string) *rest.Request {
			return c.Core.RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(c.Host.Name()).SubResource("status").
				Param("dryRun", metav1.DryRunAll).Body(fmt.Appendf(nil, `{"metadata": {%q: {%q: ""}}}`, field, key))
		}
		// The token of flannel's pod names its node.
		asFlannel := func(request *rest.Request) error {
			return request.SetHeader("Impersonate-User", "system:serviceaccount:kube-system:kube-flannel").
				SetHeader("Impersonate-Extra-authentication.kubernetes.io%2fnode-name", c.Host.Name()).Do(t.Context()).Error()
		}
		const role = "node-role.kubernetes.io/etcd"
		c.Must(asFlannel(patchStatus("annotations", "example.com/harmless")))
		mentions(t, fmt.Sprint(asFlannel(patchStatus("labels", role))), "roles cannot be changed|flannel may not change a node's labels")
		// Another pod network's account has no policy of its own, and neither has the administrator.
		c.Must(patchStatus("labels", "example.com/harmless").Do(t.Context()).Error())
		mentions(t, fmt.Sprint(patchStatus("labels", role).Do(t.Context()).Error()), "roles cannot be changed")
	})

	t.Run("second start", func(t *testing.T) {
		c := shared.Use(t)
		before := clusterState(c)
		c.Run("bootstrap", "check", "--asset-dir", cluster.Assets)
		c.Start()
		same(t, "after check and a second start", clusterState(c), before)
		nothingHasCrashed(t, c)
	})

	t.Run("required pod that never comes", func(t *testing.T) {
		beyondCore(t)
		c := shared.Use(t)
		failed := c.Expect(1, cluster.StartCommand("--required-pods", "shop/absent", "--timeout", "10s")...)
		mentions(t, failed.Stderr, "shop/absent")
		c.Must(c.Healthy(t.Context()))
	})
}

func nothingTemporaryIsLeft(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	const find = `grep -l 'name: bootstrap-' /etc/kubernetes/manifests/*; grep -ls 'KEELSON_ROLE=temporary' /proc/[0-9]*/environ; true`
	same(t, "temporary manifests and processes", c.Run("sh", "-c", find), "")
	// The kubelet deletes their mirror pods in its own time.
	c.Eventually("the API lists no temporary pod", func(ctx context.Context) error {
		pods, err := c.Core.Pods(component.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if strings.HasPrefix(pod.Name, "bootstrap-") {
				return fmt.Errorf("%s is %s", pod.Name, pod.Status.Phase)
			}
		}
		return nil
	})
}

func nothingHasCrashed(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	pods, err := c.Core.Pods(component.Namespace).List(t.Context(), metav1.ListOptions{})
	c.Must(err)
	for _, pod := range pods.Items {
		for _, container := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
			if container.RestartCount > 0 {
				t.Errorf("%s/%s was restarted %d times: %v", pod.Name, container.Name, container.RestartCount, container.LastTerminationState.Terminated)
			}
		}
	}
	// baton restarts its program with no help from the kubelet, so a crash need not show above.
	for _, name := range usualBootPath() {
		for _, contender := range c.Board(name).Contenders {
			if contender.Strikes > 0 {
				t.Errorf("%s failed under its %s: %+v", name, contender.Role, contender.Last)
			}
		}
	}
}

// hostFiles lists the files that start writes, in such a way that a rewrite shows.
func hostFiles(c *cluster.Cluster) string {
	return c.Run("sh", "-c", `find /etc/kubernetes /var/lib/keelson /var/lib/kubelet/config.yaml /etc/systemd/system /etc/sysctl.d /etc/modules-load.d \
	-type f -printf '%p %i %T@\n' 2>/dev/null | sort`)
}

// clusterState lists the files, the processes and the workloads that start could disturb.
func clusterState(c *cluster.Cluster) string {
	return strings.Join([]string{
		hostFiles(c),
		c.Run("pgrep", "-l", "^(kubelet|baton|controller|etcd|kube-.*)$"),
		kubeSystem(c, "get", "daemonsets,deployments", "-o", "custom-columns=NAME:.metadata.name,UID:.metadata.uid,GENERATION:.metadata.generation"),
	}, "\n")
}

func etcdctl(c *cluster.Cluster, args ...string) string {
	return c.Run(cluster.Etcdctl(args...)...)
}

// usualBootPath returns the boot path of a cluster that has no etcd for Events.
func usualBootPath() []component.Name {
	return slices.DeleteFunc(component.BootPath(), func(name component.Name) bool { return name == component.Events })
}
