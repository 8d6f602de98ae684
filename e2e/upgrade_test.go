//go:build linux && lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/version"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// longUpgrade is enough for five rollouts on three masters, each of which proves a revision on one after another.
const longUpgrade = 9 * time.Minute

// operator is a host that is no member of the cluster, and has only a kubeconfig.
type operator struct {
	*cluster.Cluster
	t *testing.T
}

func operatorOf(t *testing.T, c *cluster.Cluster, host string) operator {
	t.Helper()
	o := operator{c.On(host), t}
	o.CommandLimit = longUpgrade + time.Minute
	o.WriteFile(deskKubeconfig, c.Run("cat", cluster.Assets+"/auth/kubeconfig"))
	return o
}

func (o operator) upgrade(status int, args ...string) cluster.Result {
	o.t.Helper()
	result := o.Expect(status, deskCommand(append([]string{"upgrade", "--timeout", longUpgrade.String()}, args...)...)...)
	o.t.Log(result)
	return result
}

func (o operator) apply(status int, lines ...string) cluster.Result {
	o.t.Helper()
	o.WriteFile("/root/cluster.yaml", cluster.Configuration(lines...))
	return o.Expect(status, deskCommand("apply", "--config", "/root/cluster.yaml")...)
}

// cutWhen begins an upgrade, and cuts the power of every host, the operator's too, at a moment in it.
func (o operator) cutWhen(what string, moment cluster.Condition, args ...string) {
	o.t.Helper()
	wait := o.Begin(deskCommand(append([]string{"upgrade"}, args...)...)...)
	hosts := o.HostNames()
	o.Eventually("the upgrade has begun", o.Succeeds("pgrep -x bootstrap"))
	o.Within(longUpgrade, what, func(ctx context.Context) error {
		if o.Try("pgrep", "-x", "bootstrap").Status != 0 {
			o.t.Fatalf("the upgrade ended before the power could be cut:\n%v", wait())
		}
		return moment(ctx)
	})
	o.CutTogether(hosts...)
	o.t.Log(wait())
	o.BootTogether(hosts...)
}

// upgradable starts a cluster of Kubernetes 1.36 on n1, in a lab whose registry has 1.37.
func upgradable(t *testing.T, hosts int, lines ...string) (c *cluster.Cluster, from, to string) {
	t.Helper()
	c = cluster.Blank(t, lab.Options{Hosts: hosts, Kubernetes: "1.36", UpgradeTo: "1.37"})
	from, to = c.Lab.KubernetesVersion(), c.Lab.Upgrade().Kubernetes
	for _, host := range c.Lab.Hosts() {
		// The lab builds one CoreDNS, which stands in for 1.36's.
		c.On(host.Name()).Sh("ctr -n k8s.io images tag --local $(ctr -n k8s.io images ls -q | grep /coredns:) registry.k8s.io/coredns/coredns:v1.14.2")
	}
	c.RenderFrom(append(lines, "kubernetesVersion: "+from)...)
	c.Start()
	return c, from, to
}

func serverVersion(ctx context.Context, c *cluster.Cluster) (info version.Info, err error) {
	answer, err := c.Core.RESTClient().Get().AbsPath("/version").MaxRetries(0).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(answer, &info)
	}
	return info, err
}

// serving is the condition that so many of the hosts' own API servers are of a version.
func serving(count int, want string, c *cluster.Cluster, hosts ...string) cluster.Condition {
	var servers []*cluster.Cluster
	for _, host := range hosts {
		servers = append(servers, c.On(host).Direct())
	}
	return func(ctx context.Context) error {
		var versions []string
		for _, server := range servers {
			info, _ := serverVersion(ctx, server)
			versions = append(versions, info.GitVersion)
		}
		if strings.Count(strings.Join(versions, " "), want) != count {
			return fmt.Errorf("the API servers are %q", versions)
		}
		return nil
	}
}

// runs asks the programs that run on a host for their versions, and the kernel for their flags.
func runs(t *testing.T, c *cluster.Cluster, want, emulates string, programs ...string) {
	t.Helper()
	for _, program := range programs {
		process := fmt.Sprintf("/proc/$(pgrep -x %.15s)", program)
		mentions(t, c.Sh(process+"/exe --version"), want)
		_, flag, _ := strings.Cut(c.Sh("cat "+process+"/cmdline"), "--emulated-version=")
		flag, _, _ = strings.Cut(flag, "\x00")
		same(t, program+" on "+c.Host.Name()+" emulates", flag, emulates)
	}
}

var emulators = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// newAPI is first served by 1.37.
const newAPI = "/apis/storagemigration.k8s.io/v1"

func TestUpgradeOneMaster(t *testing.T) {
	beyondCore(t)
	// 1.36 takes this value, and 1.37 does not.
	c, from, to := upgradable(t, 2, "components: {kube-scheduler: {extraArgs: [--min-compatibility-version=1.33]}}")
	o, writer := operatorOf(t, c, "n2"), c.StartWriter()
	templates := func() string {
		return kubeSystem(c, "get", "daemonsets,deployments", "-o", "jsonpath={.items[*].metadata.generation}")
	}

	t.Log("what is refused, or fails before the first rollout, changes nothing")
	kubeSystem(c, "patch", "daemonset", "kube-proxy", "--type=json", "-p", `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--v=1"}]`)
	before := templates()
	mentions(t, o.upgrade(1, "--to", to, "--yes").Stderr, `kube-proxy: \S+args was changed by kubectl-patch`, "--overwrite")
	mentions(t, o.upgrade(1, "--to", to, "--overwrite").Stderr, "add --yes")
	mentions(t, o.upgrade(0, "--to", to, "--overwrite", "--dry-run").Stdout, "snapshot.*kube-apiserver.*kube-controller-manager.*kube-scheduler.*leads back.*kube-proxy.*coredns")
	// With no server, containerd would look for a missing image beyond the lab's registry.
	c.Sh(`sed -i '1i server = "http://` + lab.RegistryAddress + `"' /etc/containerd/certs.d/_default/hosts.toml; sync -f /var`)
	mentions(t, o.upgrade(1, "--to", "v1.37.99", "--hold").Stderr, "node n1.*kube-apiserver:v1.37.99", "no component has been changed")
	same(t, "the generations", templates(), before)

	t.Log("the power fails while the new API server is on trial, and the upgrade goes on until a revision stands down")
	o.cutWhen("the new API server answers", serving(1, to, c, "n1"), "--to", to, "--hold")
	mentions(t, o.upgrade(1, "--to", to, "--hold").Stderr, "kube-scheduler.*stood down.*1\\.33", "bootstrap upgrade --to "+from)
	runs(t, c, to, "1.36", "kube-apiserver", "kube-controller-manager")
	runs(t, c, from, "", "kube-scheduler", "kube-proxy")

	t.Log("apply mends the flag, and neither undoes nor finishes the upgrade")
	mentions(t, o.apply(1, "kubernetesVersion: "+from).Stderr, "bootstrap upgrade --to")
	o.apply(0)
	mentions(t, o.upgrade(0, "--to", to, "--hold").Stdout, "emulates 1.36")
	runs(t, c, to, "1.36", emulators...)
	mentions(t, c.Expect(1, "kubectl", "get", "--raw", newAPI).Stderr, "NotFound")
	mentions(t, c.Run("bootstrap", "status"), "is held")

	t.Log("within the window it goes down again")
	o.upgrade(0, "--to", from)
	runs(t, c, from, "", append(emulators, "kube-proxy")...)
	c.NewDeploymentGetsPod(cluster.Ready)

	t.Log("the whole way up, with etcd")
	etcd := c.Lab.Upgrade().Etcd
	mentions(t, o.upgrade(0, "--to", to, "--pin", "etcd="+etcd, "--overwrite", "--yes").Stdout, "kubelets are older.*n1  "+from)
	runs(t, c, to, "", append(emulators, "kube-proxy")...)
	runs(t, c, strings.TrimSuffix(etcd, "-0"), "", "etcd")
	c.Kubectl("get", "--raw", newAPI)
	mentions(t, kubeSystem(c, "get", "deployment", "coredns", "-o", "jsonpath={..image}"), "v1.14.6")
	mentions(t, o.apply(0).Stdout, "No changes")
	mentions(t, o.upgrade(0, "--to", to).Stdout, "already")

	t.Log("now only the snapshot leads back, and a patch still goes down")
	_, snapshot, _ := strings.Cut(o.upgrade(1, "--to", from).Stderr, "bootstrap recover --snapshot ")
	mentions(t, c.Sh("tar -xzOf "+strings.Fields(snapshot + " none")[0]+" cluster.yaml"), "kubernetesVersion: "+from)
	o.upgrade(0, "--unpin", "etcd")
	runs(t, c, "3.7.0", "", "etcd")

	c.Must(c.Healthy(t.Context()))
	c.NewDeploymentGetsPod(cluster.Ready)
	writer.Finish()

	t.Log("the snapshot that the refusal named does lead back")
	c.Apply(later)
	recoverWith(t, c, recoverCommand("--snapshot", strings.Fields(snapshot)[0]))
	runs(t, c, from, "", emulators...)
	same(t, "what was written after the snapshot", c.Kubectl("get", "configmap", "later", "--ignore-not-found"), "")
	c.WaitMasters("n1")
	c.NewDeploymentGetsPod(cluster.Ready)
}

func TestUpgradeThreeMasters(t *testing.T) {
	beyondCore(t)
	c, from, to := upgradable(t, 4)
	c.JoinMasters("n2", "n3")
	o, writer, etcd := operatorOf(t, c, "n4"), c.StartWriter(), c.Lab.Upgrade().Etcd

	t.Log("the power fails with one API server proven, one on trial and one still old")
	o.cutWhen("two API servers are new", serving(2, to, c, masters...), "--to", to, "--pin", "etcd="+etcd, "--yes")
	mentions(t, o.apply(0).Output(), "not finished", "No changes")
	o.upgrade(0, "--to", to, "--hold")
	for _, host := range masters {
		runs(t, c.On(host), to, "1.36", emulators...)
	}
	o.upgrade(0, "--to", to, "--yes")
	for _, host := range masters {
		runs(t, c.On(host), to, "", append(emulators, "kube-proxy")...)
		runs(t, c.On(host), strings.TrimSuffix(etcd, "-0"), "", "etcd")
	}

	t.Log("a kubelet is replaced as the manual says")
	kubelet, err := os.ReadFile(c.Lab.Upgrade().Kubelet)
	c.Must(err)
	o.Run(deskCommand("node", "drain", "n3", "--yes")...)
	c.Must(c.Lab.Host("n3").WriteFile(t.Context(), "/usr/bin/kubelet", kubelet, 0o755))
	c.On("n3").Run("systemctl", "restart", "kubelet")
	c.Eventually("n3 has the new kubelet", c.Succeeds("kubectl get node n3 | grep "+to))
	o.Run(deskCommand("node", "uncordon", "n3")...)
	var report struct {
		LaggingKubelets []struct{ Node, Version string }
	}
	c.Must(json.Unmarshal([]byte(o.upgrade(0, "--to", to, "-o", "json").Stdout), &report))
	same(t, "the kubelets that lag", fmt.Sprint(report.LaggingKubelets), fmt.Sprintf("[{n1 %[1]s} {n2 %[1]s}]", from))

	c.WaitMasters(masters...)
	c.NewDeploymentGetsPod(cluster.Ready)
	writer.Finish()
}
