//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

var ejectCommand = []string{"bootstrap", "eject", "--yes", "--timeout", "4m"}

// TestEject converts two masters and a worker. The second master loses its power while it is being converted.
func TestEject(t *testing.T) {
	beyondCore(t)
	hosts := []string{"n1", "n2", "n3"}
	c := cluster.Blank(t, lab.Options{Hosts: len(hosts)})
	c.Render()
	c.Start()
	kubeSystem(c, "create", "configmap", "notes", "--from-literal=note=by hand")
	c.Rollout(func() {
		mountVolume(c, scheduler, fields{"name": "notes", "configMap": fields{"name": "notes"}}, "--v=1")
	}, scheduler)
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=swordfish")

	// A file in the way ends the conversion when etcd is already a static pod.
	c.WriteFile("/etc/kubernetes/static-pod-files", "")
	failed := c.Expect(1, ejectCommand...)
	t.Logf("%s(after %s)", failed.Stderr, failed.Took)
	mentions(t, failed.Stderr, "gone back to Keelson", "static-pod-files", "still Keelson's")
	c.Sh("rm /etc/kubernetes/static-pod-files; test ! -e /etc/kubernetes/manifests/etcd.yaml; grep -q :6444 /etc/kubernetes/kubelet.conf")
	c.WaitHealthy()

	worker := c.On("n3").Begin(c.Invite().Command()...)
	c.JoinMasters("n2")
	c.Must(worker().Err())
	c.WaitMasters("n1", "n2")
	c.DeployPeers("n1", "n3")
	peers := func() string {
		return c.Kubectl("get", "pods", "-l", "app=peer", "-o", "jsonpath={.items[*].status.containerStatuses[*].containerID}")
	}
	containers := peers()

	plan := c.Expect(0, "bootstrap", "eject", "--dry-run")
	t.Logf("%v", plan)
	mentions(t, plan.Output(), `n3 +no +192.0.2.11:6443`, "no api.endpoint", "serving certificates", "daemonsets/kube-proxy", "nothing was changed")
	mentions(t, c.Expect(1, "bootstrap", "eject").Stderr, "--yes")
	c.Must(c.Succeeds("test ! -e /etc/kubernetes/scheduler.conf; ! kubectl -n kube-system get configmap keelson-eject")(t.Context()))

	writer := c.Direct().StartWriter()
	n2 := c.On("n2")
	interrupted := n2.Begin(ejectCommand...)
	if n2.Try("sh", "-ec", "until [ -e /etc/kubernetes/manifests/etcd.yaml ]; do sleep 0.2; pgrep -x bootstrap; done").Status != 0 {
		t.Fatalf("it ended before n2 had its first static pod:\n%v", interrupted())
	}
	n2.PowerCut()
	t.Logf("%v", interrupted())
	mentions(t, c.Diagnose(cluster.Cause{Message: "eject has begun"})[0].Remedy, "bootstrap eject")
	mentions(t, c.Expect(1, "bootstrap", "start", "--asset-dir", cluster.Assets).Stderr, "an eject has begun")
	mentions(t, c.Expect(1, "bootstrap", "apply", "--config", cluster.Assets+"/cluster.yaml").Stderr, "being ejected")
	t.Logf("%v", c.Expect(0, ejectCommand...))
	t.Logf("n1's service:\n%s", c.Sh("journalctl -o short-precise -u keelson-eject | cut -c8-200"))

	c.Within(20*time.Second, "nothing of Keelson is left", isRidOfKeelson(c, hosts...))
	same(t, "the workloads' containers", peers(), containers)
	c = c.Direct()
	c.Eventually("the pods talk", c.PeersTalk("n1", "n3"))
	mentions(t, c.Run(ejectCommand...), "nothing of Keelson")
	mentions(t, c.Expect(1, "bootstrap", "status").Stdout, "kubeadm's static pods")
	// A new pod must not get the address of one that runs.
	c.Kubectl("scale", "deployment", "peer-n3", "--replicas=2")
	c.Eventually("the two have different addresses", c.Succeeds(`[ $(kubectl get pods -l node=n3 -o 'jsonpath={.items[*].status.podIP}' | tr ' ' '\n' | sort -u | grep -c .) = 2 ]`))
	c.Kubectl("scale", "deployment", "peer-n3", "--replicas=1")

	powerOn := c.PowerCutTogether(hosts...)
	writer.Finish()
	t.Logf("the first write was within %s of power-on", cluster.Since(powerOn))
	c.NewDeploymentGetsPod(cluster.Ready)
	t.Logf("a new pod was ready within %s", cluster.Since(powerOn))
	c.Eventually("the members vote, and the pods talk", cluster.All(c.VotersAre("n1", "n2"), c.PeersTalk("n1", "n3")))
	same(t, "the Secret", c.Kubectl("get", "secret", "kept", "-o", "jsonpath={.data.key}"), "c3dvcmRmaXNo")
	for _, host := range hosts[:2] {
		master := c.On(host)
		kubeadmReadsIt(t, master, "etcd-server", "etcd-peer")
		same(t, "the mounted file", master.Sh(`cat /proc/$(pgrep -x kube-scheduler)/root/etc/notes/note`), "by hand")
		mentions(t, master.Sh("ps -o args= -ww -C kube-scheduler"), "--v=1")
	}
	same(t, "a kubelet's right to renew its certificate", c.On("n3").Run("kubectl", "--kubeconfig", "/etc/kubernetes/kubelet.conf",
		"auth", "can-i", "create", "certificatesigningrequests.certificates.k8s.io", "--subresource", "selfnodeclient"), "yes")
	c.Must(isRidOfKeelson(c, hosts...)(t.Context()))

	c.On("n3").Run("bootstrap", "reset", "--yes")
	c.Kubectl("delete", "node", "n3")
	c.Kubectl("delete", "pods", "-A", "--field-selector", "spec.nodeName=n3", "--force", "--grace-period=0")
	kubeadmTakesOver(t, c)
}

// TestEjectDedicated has dedicated etcd and an endpoint. Its first attempt fails, and after the second kubeadm takes over.
func TestEjectDedicated(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 3})
	for _, host := range c.Lab.Hosts() {
		c.On(host.Name()).SetName("api.example.test", c.Host.Address())
	}
	// Nothing can tell that a file on the host names Keelson's kubeconfig.
	const configuration = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nclientConnection: {kubeconfig: /etc/kubernetes/pki/clients/kube-scheduler/kubeconfig}\n"
	c.WriteFile("/etc/scheduler.yaml", configuration)
	settings := []string{"api: {endpoint: api.example.test}", "etcd: {placement: dedicated}"}
	c.RenderFrom(append(settings, "components: {kube-scheduler: {extraArgs: [--config=/etc/s.yaml], extraVolumes: [{name: own, hostPath: /etc/scheduler.yaml, mountPath: /etc/s.yaml}]}}")...)
	c.Start()
	c.Join(c.Invite("--role", "etcd"), "n2")
	c.Eventually("etcd is on n2 alone", cluster.All(c.On("n2").VotersAre("n2"), haveNoEtcd(c, "n1"), c.StatusIsHealthy))
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=swordfish")
	writer := c.Direct().StartWriter()

	failed := c.Expect(1, ejectCommand...)
	t.Logf("%v", failed)
	mentions(t, failed.Stderr, "gone back to Keelson", "kube-scheduler keeps ending", "no such file", "still Keelson's")
	c.WaitStatus()
	c.Reconfigure(settings...)
	t.Logf("%v", c.Expect(0, ejectCommand...))
	c.Eventually("nothing of Keelson is left", isRidOfKeelson(c, "n1", "n2"))
	c = c.Direct()
	mentions(t, c.On("n2").Sh("grep server: /etc/kubernetes/kubelet.conf"), "api.example.test:6443")
	kubeadmReadsIt(t, c)
	kubeadmTakesOver(t, c)
	writer.Finish()
}

// kubeadmTakesOver has kubeadm join the blank n3, and write n1's control plane anew.
func kubeadmTakesOver(t *testing.T, c *cluster.Cluster) {
	n3 := c.On("n3")
	c.Must(n3.Host.PrepareForKubeadm(t.Context()))
	n3.Run(append(strings.Fields(c.Run("kubeadm", "token", "create", "--print-join-command")), "--ignore-preflight-errors=SystemVerification")...)
	c.DeployPeers("n1", "n3")

	// This is what kubeadm upgrade does with the stored configuration.
	c.Sh(`kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}' >/root/kubeadm.yaml
		kubeadm certs renew all --config /root/kubeadm.yaml
		kubeadm init phase control-plane all --config /root/kubeadm.yaml; sync -f /var`)
	c.Eventually("kubeadm's own pods are ready", c.Succeeds(`[ $(kubectl -n kube-system get pods -l tier=control-plane \
		-o 'jsonpath={range .items[*]}{.spec.containers[0].command[0]} {.status.containerStatuses[0].ready}{"\n"}{end}' | grep -c '^kube-.* true') = 3 ]`))
	same(t, "the Secret", c.Kubectl("get", "secret", "kept", "-o", "jsonpath={.data.key}"), "c3dvcmRmaXNo")
	c.NewDeploymentGetsPod(cluster.Scheduled)
}

func kubeadmReadsIt(t *testing.T, c *cluster.Cluster, more ...string) {
	t.Helper()
	var printed string
	// kubeadm falls back on its defaults until the API server's mirror pod is there.
	c.Within(30*time.Second, "kubeadm reads the cluster's configuration", func(context.Context) error {
		if printed = c.Expect(0, "kubeadm", "certs", "check-expiration").Output(); strings.Contains(printed, "Falling back") {
			return fmt.Errorf("%s", printed)
		}
		return nil
	})
	if t.Logf("%s:\n%s", c.Host.Name(), printed); matches(printed, "missing|invalid|unknown field") {
		t.Errorf("kubeadm finds fault on %s", c.Host.Name())
	}
	for _, name := range slices.Concat(more, []string{"admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf", "apiserver", "apiserver-kubelet-client", "front-proxy-client"}) {
		mentions(t, printed, `\n`+name+` [^\n]* 36\dd `)
	}
}

// isRidOfKeelson is the condition that no process, file, image, unit or object of Keelson's is left, and nothing names its proxy.
// It asks the runtimes for their images, because a Node's status lists what its kubelet saw up to 30 s ago.
func isRidOfKeelson(c *cluster.Cluster, hosts ...string) cluster.Condition {
	conditions := []cluster.Condition{c.Succeeds(`
		kubectl get -A -o name daemonsets,pods,services,configmaps,secrets,leases,namespaces,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings >/tmp/left
		kubectl get -A -o yaml daemonsets,pods | grep -E 'keelson\.dev/|localhost/keelson|"6444"' >>/tmp/left || true
		kubectl get -o yaml nodes | grep -E 'keelson\.dev/' >>/tmp/left || true
		! grep -E 'keelson|checkpoint|6444' /tmp/left | grep -v 'clusterrolebinding.*/keelson:admins'`)}
	for _, host := range hosts {
		conditions = append(conditions, c.On(host).Succeeds(`set +e; ! {
			pgrep -a -x 'baton|checkpointer|proxy|controller'
			ctr -n k8s.io images ls -q | grep keelson
			find /etc /run /var/lib -maxdepth 4 \( -iname '*keelson*' -o -name 'checkpoint-*' -o -name '*-checkpoint-*' \) ! -path '/run/cni-leases/*' ! -path '/var/lib/cni/*'
			grep -rlE '127.0.0.1:6444|/keelson' /etc/kubernetes /etc/systemd/system /etc/cni /var/lib/kubelet/config.yaml
		} 2>/dev/null | grep .`))
	}
	return cluster.All(conditions...)
}
