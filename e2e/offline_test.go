//go:build linux && lab

package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/outboundnode"
)

// containerdEnvironment prints what the running containerd was started with.
const containerdEnvironment = `tr '\0' '\n' </proc/$(systemctl show --property MainPID --value containerd)/environ`

// forgetLabRegistry takes from a host the mirror that the lab has set up, so that only the cluster's settings lead anywhere.
func forgetLabRegistry(c *cluster.Cluster) {
	c.Sh("rm -r /etc/containerd/certs.d/_default; sync -f /var")
}

// wantOlderSandbox has a host's containerd ask for a sandbox image that no registry of the lab has.
func wantOlderSandbox(c *cluster.Cluster) {
	c.Sh("sed -i 's|/pause:[0-9.]*|/pause:3.9|' /etc/containerd/config.toml; sync -f /var; systemctl restart containerd")
}

// runsImage requires that a node's kubelet can pull an image now, with no pull Secret.
func runsImage(c *cluster.Cluster, pod, node, image string) {
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s, terminationGracePeriodSeconds: 0,
  containers: [{name: main, image: %q, imagePullPolicy: Always, command: [sleep, "86400"]}]}}`, pod, node, image))
	c.Eventually(node+" runs "+image, c.Succeeds("kubectl wait --for=condition=Ready --timeout=5s pod/"+pod+" || { kubectl describe pod "+pod+"; exit 1; }"))
}

// TestOfflineArchive builds a cluster on a host that reaches nothing, from one file.
func TestOfflineArchive(t *testing.T) {
	beyondCore(t)
	const archive = "/var/images.tar"
	c := cluster.Blank(t, lab.Options{NoImages: true})
	c.Run("bootstrap", "images", "save", archive, "--from", "http://"+lab.RegistryAddress, "--arch", runtime.GOARCH, "--image", "registry.k8s.io/busybox:lab")
	forgetLabRegistry(c)
	wantOlderSandbox(c)
	c.Must(c.Lab.Partition(t.Context(), c.Host.Name()))

	c.Sh("head -c 1000000 " + archive + " >/var/half.tar")
	mentions(t, c.Expect(1, "bootstrap", "images", "load", "/var/half.tar").Stderr, "cut short")
	mentions(t, c.Run("bootstrap", "images", "load", archive, "--dry-run"), "kube-apiserver", "dry run")
	same(t, "the images after a dry run", c.Run("ctr", "-n", "k8s.io", "images", "list", "-q"), "")

	mentions(t, c.Run("bootstrap", "images", "load", archive), `loaded +registry.k8s.io/pause:3\.9\b`, `loaded +registry.k8s.io/etcd`)
	// Nothing but load has synced the layers.
	c.PowerCut()
	if again := c.Run("bootstrap", "images", "load", archive); matches(again, "loaded|kept") {
		t.Fatalf("a second load found work:\n%s", again)
	}
	mentions(t, c.Run("ctr", "-n", "k8s.io", "images", "list", "name==registry.k8s.io/busybox:lab"), "pinned=pinned")

	c.Render()
	c.Start()
	c.Run("kubectl", "run", "offline", "--image", "registry.k8s.io/busybox:lab", "--command", "--", "sleep", "86400")
	c.Eventually("a pod runs a loaded image", c.Succeeds("kubectl wait --for=condition=Ready --timeout=5s pod/offline"))
	c.PowerCut()
	c.WaitHealthy()
}

// TestOfflineRegistryAndProxy has a master and a worker whose only ways out are a private registry and a proxy, both on n3.
// No host resolves any name.
func TestOfflineRegistryAndProxy(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 3, NoImages: true})
	worker, outside := c.On("n2"), c.On("n3")
	forgetLabRegistry(c)
	forgetLabRegistry(worker)
	wantOlderSandbox(worker)

	first, second := outbound.Login{User: "puller", Password: `first "p@ss:$word`}, outbound.Login{User: "puller", Password: "second password"}
	proxyLogin := outbound.Login{User: `corp\me`, Password: `proxy "p@ss:$word%`}
	s3, registry := c.StartS3("n3", "backups"), outside.StartRegistry(first)
	proxy := outside.StartHTTPProxy(proxyLogin, []string{"registry.k8s.io", "ghcr.io", "apps.outside.test"},
		map[string]string{"s3.outside.test:7070": strings.TrimPrefix(s3.Endpoint, "http://")})
	mirror := registry.Address + "/k8s"
	images := func(login outbound.Login) string {
		return fmt.Sprintf("images: {registry: %q, ca: %q, credentials: {content: %q}}", mirror, registry.CA, login.Text())
	}
	httpProxy := fmt.Sprintf("httpProxy: {url: %q, ca: %q, credentials: {content: %q}, noProxy: [%q]}", proxy.URL, proxy.CA, proxyLogin.Text(), outside.Host.Address())
	snapshots := fmt.Sprintf("snapshots: {destination: 's3://backups/prod', endpoint: 'http://s3.outside.test:7070', credentialsSecret: %s, recipients: [%s]}",
		cluster.S3Secret, c.Run("bootstrap", "snapshot", "keygen", "--file", snapshotKey))

	t.Log("the operator fills the registry, through the proxy")
	pushed := outside.TryWithInput(cluster.Configuration(images(first), httpProxy),
		"bootstrap", "images", "push", mirror, "--config", "-", "--image", "registry.k8s.io/busybox:lab")
	c.Must(pushed.Err())
	mentions(t, pushed.Stdout, mirror+"/kube-apiserver:", mirror+"/flannel-io/flannel:", mirror+"/pause:")

	t.Log("a wrong password stops start, and the right one finishes it")
	c.RenderFrom(images(second), httpProxy, snapshots)
	mentions(t, c.Expect(1, cluster.StartCommand()...).Stderr, "cannot pull "+mirror, "401|unauthorized", `images\.credentials`)
	c.RenderFrom(images(first), httpProxy, snapshots)
	c.Start()
	s3.GiveSecret(c)

	t.Log("a machine that joins needs only its token")
	c.Join(c.Invite(), "n2")
	c.WaitStatus()
	runsImage(c, "private", "n2", mirror+"/busybox:lab")
	runsImage(c, "proxied", "n2", "apps.outside.test/busybox:lab")
	mentions(t, worker.Sh(containerdEnvironment), "HTTPS_PROXY=", "NO_PROXY=[^\n]*"+lab.ServiceCIDR)

	t.Log("the controller reaches S3 through the proxy")
	c.Eventually("a snapshot is saved, once the kubelet has mounted the Secret", c.Succeeds("bootstrap snapshot save"))
	mentions(t, outside.Run("ls", cluster.S3Data+"/backups/prod"), "_manual_")
	// This is bootstrap's own request, on a node.
	mentions(t, c.Run(s3.Command("bootstrap", "snapshot", "list", "s3://backups/prod", "--endpoint", "http://s3.outside.test:7070")...), "_manual_")

	t.Log("no password shows where people look")
	shown := c.Run("bootstrap", "config", "get") + kubeSystem(c, "get", "configmaps,daemonsets,pods", "-o", "yaml") +
		worker.Run("systemctl", "show", "containerd")
	if matches(shown, "p(@|%40)ss") {
		t.Fatalf("a password is in:\n%s", shown)
	}
	mentions(t, c.Sh("bootstrap config get | bootstrap apply --config -"), "No changes")

	t.Log("a new password reaches every node at once")
	registry.Demand(second)
	if applied := c.Reconfigure(images(second), httpProxy, snapshots); strings.Contains(applied.Output(), second.Password) {
		t.Fatalf("apply shows the password:\n%v", applied)
	}
	runsImage(c, "rotated-master", "n1", mirror+"/busybox:lab")
	runsImage(c, "rotated-worker", "n2", mirror+"/busybox:lab")
	same(t, "what the proxy was ever asked for", strings.Join(proxy.Asked(), " "), "apps.outside.test:443 ghcr.io:443 registry.k8s.io:443 s3.outside.test:7070")

	t.Log("the proxy is taken away, and no container notices containerd's restart")
	container := func() string {
		return c.Kubectl("get", "pod", "private", "-o", "jsonpath={.status.containerStatuses[0].containerID}")
	}
	before := container()
	c.Reconfigure(images(second))
	if environment := worker.Sh(containerdEnvironment); matches(environment, "_proxy=") {
		t.Fatalf("containerd still has the proxy:\n%s", environment)
	}
	runsImage(c, "direct", "n2", mirror+"/busybox:lab")
	same(t, "the container of a pod that ran meanwhile", container(), before)
	mentions(t, c.Expect(1, "kubectl", "-n", "kube-system", "get", "secret", outbound.ProxySecret).Stderr, "not found")

	t.Log("a boot needs neither")
	c.Kubectl("delete", "pods", "--all")
	registry.Stop()
	proxy.Stop()
	c.PowerCutTogether("n1", "n2")
	c.WaitStatus()

	t.Log("reset, or a configuration without the settings, leaves none of them")
	gone := "test ! -e " + outboundnode.Dir + "; test ! -e " + outboundnode.DropInPath + "; test ! -e /var/lib/kubelet/config.json; ! " + containerdEnvironment + " | grep SSL_CERT_DIR"
	c.Node("remove", "n2", "--yes")
	worker.Run("bootstrap", "reset", "--yes")
	worker.Sh(gone)
	c.Reconfigure(fmt.Sprintf("images: {registry: %q}", mirror))
	c.Sh(gone)
	c.WaitHealthy()
}
