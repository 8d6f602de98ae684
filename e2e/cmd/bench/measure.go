//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/wake"
)

var (
	toolExited   = metric{"blank host → the tool has exited", "s"}
	allServe     = metric{"blank host → it has exited, and every master votes and takes a write", "s"}
	firstPod     = metric{"blank host → it has exited, and a new ReplicaSet's pod is scheduled", "s"}
	firstWrite   = metric{"power-on → first write", "s"}
	podAfterBoot = metric{"power-on → a new ReplicaSet's pod is scheduled", "s"}
)

const (
	// rest comes before a cut or a look at an idle master, since a cluster that was built a moment ago is not the usual one.
	rest       = 10 * time.Second
	idleWindow = 20 * time.Second
)

func measure(t cluster.T, with tool, masters int, inTurn bool) (r run) {
	c := cluster.Blank(t, lab.Options{Hosts: masters})
	hosts := c.HostNames()
	together := masters
	if inTurn {
		together = 1
	}
	with.prepare(t, c)

	var steps run
	began := time.Now()
	join := with.found(t, c, masters == 1, &steps)
	for group := range slices.Chunk(hosts[1:], together) {
		c.RunOnEach(group, join...)
	}
	r.since(toolExited, began)
	// Whatever a tool's exit means, both are held to the same.
	c.Promptly("every master votes", c.VotersAre(hosts...))
	for _, host := range hosts {
		c.Promptly(host+" takes a write", c.On(host).Direct().Writes)
	}
	r.since(allServe, began)
	c.NewReplicaSetIsScheduled()
	r.since(firstPod, began)
	r = append(r, steps...)

	c.Eventually("the add-ons are ready", addOnsAreReady(c, masters))
	wake.Pause(t.Context(), rest)
	if masters == 1 {
		measureIdle(t, c, &r)
		with.whileIdle(t, c, &r)
	}

	with.beforeCut(t, c)
	c.CutTogether(hosts...)
	measureBoot(c, hosts, &r)
	if masters == 1 {
		with.atLast(t, c, &r)
	}
	c.Close()
	return r
}

// addOnsAreReady is the condition that kube-proxy and flannel are ready on each host, and both replicas of CoreDNS.
func addOnsAreReady(c *cluster.Cluster, hosts int) cluster.Condition {
	return func(ctx context.Context) error {
		pods, err := c.Core.Pods(component.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app in (kube-proxy,kube-flannel,kube-dns)"})
		if err != nil {
			return err
		}
		ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready
		})
		if want := 2*hosts + 2; len(ready) != want {
			return fmt.Errorf("%d of %d pods are ready", len(ready), want)
		}
		return nil
	}
}

func measureBoot(c *cluster.Cluster, hosts []string, r *run) {
	powerOn := c.BootTogether(hosts...)
	c.Promptly("the API takes a write", c.Writes)
	r.since(firstWrite, powerOn)
	c.NewReplicaSetIsScheduled()
	r.since(podAfterBoot, powerOn)
	usage := c.Usage()
	for _, program := range []string{"kubelet", "etcd", "kube-apiserver", "kube-controller"} {
		if started := usage.Sum(program).Started; !started.IsZero() {
			r.add(metric{"power-on → the process " + program + " is started on n1", "s"}, started.Sub(powerOn).Seconds())
		}
	}
}

func measureIdle(t cluster.T, c *cluster.Cluster, r *run) {
	own := []string{"baton", "checkpointer", "proxy", "controller"}
	began, before := time.Now(), c.Usage()
	wake.Pause(t.Context(), idleWindow)
	window, after := time.Since(began), c.Usage()
	share := func(names ...string) float64 {
		return 100 * float64(after.Sum(names...).CPU-before.Sum(names...).CPU) / float64(window)
	}
	r.add(metric{"idle: PSS of every process", "MiB"}, after.Sum().PSS)
	r.add(metric{"idle: PSS of the shims and sandboxes", "MiB"}, after.Sum("containerd-shim", "pause").PSS)
	r.add(metric{"idle: CPU of every process", "% of a core"}, share())
	if ours := after.Sum(own...); ours.PSS > 0 {
		r.add(metric{"idle: PSS of Keelson's own", "MiB"}, ours.PSS)
		r.add(metric{"idle: CPU of Keelson's own", "% of a core"}, share(own...))
		r.add(metric{"idle: disk writes of Keelson's own", "bytes"}, float64(ours.Written-before.Sum(own...).Written))
	}
}

func measureBadFlag(_ cluster.T, c *cluster.Cluster, r *run) {
	c.WaitHealthy()
	writer := c.StartWriter()
	c.Kubectl("-n", component.Namespace, "patch", "daemonset", string(component.APIServer), "--type=json",
		"-p", `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--no-such-flag"}]`)
	c.Eventually("the revision has stood down", func(context.Context) error {
		if ledger := c.Board(component.APIServer).Ledger; ledger.Failure == nil {
			return fmt.Errorf("%+v", ledger)
		}
		return nil
	})
	writer.Finish()
	r.add(metric{"a bad API server flag: the longest pause", "s"}, writer.LongestPause().Seconds())
	r.add(metric{"a bad API server flag: all pauses together", "s"}, writer.Paused().Seconds())
}

// floorScript keeps the programs and arguments of kubeadm's etcd and API server, and stops all that Kubernetes runs.
const floorScript = `for name in etcd kube-apiserver; do pid=$(pgrep -o -x $name)
	ln -s "$(ls /usr/lib/lab/snapshots/*/usr/local/bin/$name)" /root/$name; tail -z -n +2 /proc/$pid/cmdline >/root/$name.args
done
systemctl stop kubelet; for task in $(ctr -n k8s.io tasks list -q); do ctr -n k8s.io tasks kill -a -s KILL $task || true; done
cp /etc/kubernetes/super-admin.conf /etc/kubernetes/admin.conf`

// byHand starts the API server as soon as etcd listens, since it would otherwise back off.
const byHand = `start() { systemd-run -q --collect --unit floor-$1 -p KillSignal=KILL xargs -0 -a /root/$1.args /root/$1; }
start etcd; until ss -Hltn sport = :2379 | grep -q .; do sleep 0.02; done; start kube-apiserver`

// measureFloor times etcd and the API server with no kubelet and no runtime, on the cluster's data and then on none.
func measureFloor(_ cluster.T, c *cluster.Cluster, r *run) {
	c.Sh(floorScript)
	c.Connect("https://" + c.Host.Address() + ":6443")
	for _, title := range []string{"by hand, with data → first write", "by hand, with no data → first write"} {
		c.Promptly("both have stopped", c.Succeeds(`! ss -Hltn "sport = :2379 or sport = :6443" | grep -q .`))
		began := time.Now()
		c.Sh(byHand)
		c.Promptly("the API takes a write", c.Writes)
		r.since(metric{title, "s"}, began)
		c.Sh("systemctl stop floor-kube-apiserver floor-etcd; rm -r /var/lib/etcd/member")
	}
}
