//go:build linux && lab

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/version"
)

// annotatedPod writes what it sees to a host file named after itself. The parent, but not its
// checkpoint, refuses to run while the file "fail" is there.
const annotatedPod = `
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: "one$(POD)"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: red}
---
apiVersion: v1
kind: Pod
metadata:
  name: shop
  annotations: {checkpointer.alpha.coreos.com/checkpoint: "true"}
spec:
  nodeName: n1
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  securityContext: {runAsUser: 1000, fsGroup: 2000}
  containers:
    - name: main
      image: ` + lab.BusyboxImage + `
      command:
        - sh
        - -ec
        - |
          may_run() { [ "$POD" != shop ] || [ ! -e /seen/fail ]; }
          may_run
          httpd -p 127.0.0.1:8099 -h /settings
          while may_run; do
            for file in /login/password /settings/colour /both/a/password /both/colour; do
              stat -L -c "%n %a %g" $file; cat $file; echo
            done >/seen/$POD.new
            echo "$PASSWORD $IN_colour" >>/seen/$POD.new
            mv /seen/$POD.new /seen/$POD
            sleep 1
          done
      env:
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
      envFrom: [{prefix: IN_, configMapRef: {name: settings}}]
      volumeMounts:
        - {name: login, mountPath: /login}
        - {name: settings, mountPath: /settings}
        - {name: both, mountPath: /both}
        - {name: seen, mountPath: /seen}
  volumes:
    - {name: login, secret: {secretName: login, defaultMode: 0400}}
    - {name: settings, configMap: {name: settings}}
    - name: both
      projected:
        sources:
          - secret: {name: login, items: [{key: password, path: a/password, mode: 0500}]}
          - configMap: {name: settings}
    - {name: seen, hostPath: {path: /var/seen}}
`

const podWithClaim = `
apiVersion: v1
kind: Pod
metadata:
  name: claimant
  annotations: {keelson.dev/checkpoint: "true"}
spec:
  nodeName: n1
  containers: [{name: main, image: "` + lab.BusyboxImage + `", command: [sleep, "86400"]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
`

const (
	shopActive   = layout.Manifests + "/default_shop.yaml"
	shopInactive = layout.InactiveManifests + "/default_shop.yaml"
	shopWaits    = "test -e " + shopInactive + "; test ! -e " + shopActive
	// checkpointFiles are all that a checkpointer writes to disk.
	checkpointFiles = layout.Kubernetes + " " + layout.Lib
)

// shopSees is the condition that the parent, shop, or its checkpoint, shop-n1, has seen these contents.
func shopSees(c *cluster.Cluster, pod, password, colour string) cluster.Condition {
	want := fmt.Sprintf("/login/password 440 2000\n%[1]s\n/settings/colour 644 2000\n%[2]s\n"+
		"/both/a/password 540 2000\n%[1]s\n/both/colour 644 2000\n%[2]s\n%[1]s %[2]s\n", password, colour)
	return func(context.Context) error {
		if got := c.Try("cat", "/var/seen/"+pod); got.Stdout != want {
			return fmt.Errorf("%v\nwant:\n%s", got, want)
		}
		return nil
	}
}

func startShop(c *cluster.Cluster) {
	c.Sh("mkdir -m 777 /var/seen")
	c.Eventually("pods can be created", c.Succeeds("kubectl get serviceaccount default"))
	c.Apply(annotatedPod)
	c.Eventually("the parent runs", shopSees(c, "shop", "one$(POD)", "red"))
	c.Eventually("its checkpoint waits", c.Succeeds(shopWaits))
}

func awaitParent(c *cluster.Cluster, password, colour string) {
	// The kubelet's back-off decides when the parent is tried again.
	c.Within(7*time.Minute, "the parent has its port back", shopSees(c, "shop", password, colour))
	c.Eventually("the checkpoint waits again", c.Succeeds(shopWaits))
}

func TestAnnotatedPod(t *testing.T) {
	beyondCore(t)
	c := cluster.Up(t)
	startShop(c)

	c.Apply(podWithClaim)
	c.Eventually("the pod with a claim is told why it has no checkpoint", c.Succeeds(
		"kubectl get events --field-selector reason=CheckpointRefused,involvedObject.name=claimant | grep 'volume data'"))
	c.Kubectl("delete", "pod", "claimant", "--wait=false", "--ignore-not-found")

	c.Kubectl("patch", "secret", "login", "-p", `{"stringData": {"password": "two"}}`)
	c.Kubectl("patch", "configmap", "settings", "-p", `{"data": {"colour": "blue"}}`)
	c.Eventually("the checkpoint is refreshed", c.Succeeds("grep 'value: two' "+shopInactive+"; grep 'value: blue' "+shopInactive))

	// The wait covers a round of mending, which must find nothing to write.
	c.WaitHealthy()
	c.Sh("touch /run/idle-since")
	idleSince := time.Now()
	c.Eventually("the node has been idle for a while", func(context.Context) error {
		same(t, "files written while idle", c.Sh("find "+checkpointFiles+" -cnewer /run/idle-since"), "")
		if time.Since(idleSince) < 35*time.Second {
			return fmt.Errorf("idle for %s", cluster.Since(idleSince))
		}
		return nil
	})
	metrics := c.Run("kubectl", "--kubeconfig", os.DevNull, "--server", "http://127.0.0.1:6446", "get", "--raw", "/metrics")
	mentions(t, metrics, `keelson_pod_checkpoints\{state="inactive"\} 1`, `keelson_reboot_safe 1`, `keelson_api_synced 1`,
		`keelson_component_served_by\{by="daemonset",component="etcd"\} 1`)

	c.Sh(`nft add table inet outage
nft add chain inet outage input '{ type filter hook input priority 0; }'
nft add rule inet outage input tcp dport 6443 reject with tcp reset
touch /var/seen/fail`)
	if c.Try("kubectl", "get", "--raw", "/readyz", "--request-timeout=2s").Status == 0 {
		t.Fatal("the API still answers")
	}
	c.Within(4*time.Minute, "the checkpoint runs with the new contents", shopSees(c, "shop-n1", "two", "blue"))

	c.Sh("nft delete table inet outage; rm /var/seen/shop /var/seen/fail")
	c.Eventually("the API answers", c.Reads)
	awaitParent(c, "two", "blue")

	c.Kubectl("delete", "pod", "shop", "--ignore-not-found")
	c.Eventually("the checkpoint is gone with its secrets", c.Succeeds(
		`test -z "$(find `+checkpointFiles+` -name '*default_shop*' -o -path '*/default/shop*')"`))
	c.WaitHealthy()
}

func TestCheckpointerOnKubeadm(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{})
	c.StartKubeadm()

	image, err := nodeimage.Assemble(nodeimage.Programs{Dir: "../bin"})
	c.Must(err)
	var archive bytes.Buffer
	c.Must(image.WriteArchive(&archive))
	_, err = c.Host.RunWithInput(t.Context(), &archive, "ctr", "-n", "k8s.io", "images", "import", "--local", "-")
	c.Must(err)
	manifest, err := os.ReadFile("../deploy/checkpointer.yaml")
	c.Must(err)
	c.Apply(strings.Replace(string(manifest), "localhost/keelson:VERSION", version.Image(), 1))

	startShop(c)
	c.Eventually("the checkpointer has an active checkpoint of itself", c.Succeeds("ls "+layout.Manifests+"/kube-system_keelson-checkpointer-*.yaml"))

	c.Sh("mv " + layout.Manifests + "/kube-apiserver.yaml /root/")
	c.Must(c.Host.Sync(t.Context()))
	c.PowerCut()
	c.Eventually("the checkpoint runs with no API", shopSees(c, "shop-n1", "one$(POD)", "red"))

	c.Sh("rm -f /var/seen/shop; mv /root/kube-apiserver.yaml " + layout.Manifests)
	c.Eventually("the API answers", c.Reads)
	awaitParent(c, "one$(POD)", "red")

	kubeSystem(c, "delete", "daemonset", "keelson-checkpointer", "--ignore-not-found")
	c.Within(4*time.Minute, "the checkpointer has removed every checkpoint, and itself", c.Succeeds(
		`test -z "$(find `+checkpointFiles+` -name '*default_shop*' -o -path '*/default/shop*' -o -name '*keelson-checkpointer*')"
test -z "$(pgrep -x checkpointer)"`))
}
