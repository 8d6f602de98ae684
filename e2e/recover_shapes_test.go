//go:build linux && lab

package e2e

import (
	"testing"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// TestRecoverOnAnEtcdNode loses the only master of a cluster whose two etcds are on a node of their own.
func TestRecoverOnAnEtcdNode(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2})
	c.RenderFrom("etcd: {placement: dedicated, events: true}")
	c.Start()
	c.Join(c.Invite("--role", "etcd"), "n2")
	n2 := c.On("n2")
	c.Eventually("etcd is on n2 alone", cluster.All(n2.VotersAre("n2"), n2.EventsVotersAre("n2")))
	c.Apply(treasure)
	c.Cut()

	recoverWith(t, n2, recoverCommand("--from-data-dir"))
	hasTreasureAndNothingLater(t, n2)
	n2.Must(cluster.All(n2.VotersAre("n2"), n2.EventsVotersAre("n2"))(t.Context()))
	n2.WriteEvent(cluster.EventsEtcdctl)
	n2.WaitStatus()
	mentions(t, n2.Warnings(), "n2 etcd: .*keeps its member")
}

// TestRecoverAnEarlierBuild restores data that names an image which this bootstrap cannot build.
func TestRecoverAnEarlierBuild(t *testing.T) {
	beyondCore(t)
	earlier := earlierBuild(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2})
	installBuild(t, c, earlier, nil, "n1")
	startEarlier(c)
	c.Join(c.Invite(), "n2")
	c.Apply(treasure)
	etcdctl(c, "snapshot", "save", "/root/etcd.db")
	c.Apply(later)

	report, progress := recoverWith(t, c, recoverCommand("--snapshot", "/root/etcd.db"))
	mentions(t, progress, "whose image this bootstrap cannot build")
	hasTreasureAndNothingLater(t, c)
	t.Logf("the worker's join took %s", c.On("n2").Expect(0, "sh", "-c", report.Others[0].Command+" --timeout 100s").Took)
	c.WaitMasters("n1")
	same(t, "the builds that the DaemonSets name", c.Sh(`kubectl -n kube-system get daemonsets -o yaml | grep -oP '(localhost/keelson:|keelson/bin/)\K[^\s"]+' | sort -u | wc -l`), "1")
}

// TestRehearsal recovers a copy beside a cluster that goes on serving, and then lets the two meet.
func TestRehearsal(t *testing.T) {
	beyondCore(t)
	c := cluster.Blank(t, lab.Options{Hosts: 2})
	c.Render()
	c.Start()
	c.Apply(treasure)
	etcdctl(c, "snapshot", "save", "/root/etcd.db")
	c.Apply(later)
	duplicate := c.On("n2")
	pack(t, c, "assets", "etcd.db")(duplicate)

	c.Must(c.Lab.Partition(t.Context(), "n2"))
	recoverWith(t, duplicate, recoverCommand("--snapshot", "/root/etcd.db", "--asset-dir", cluster.Assets))
	hasTreasureAndNothingLater(t, duplicate)
	c.Must(c.Lab.Heal(t.Context()))
	duplicate.Eventually("the copy has found the real cluster", duplicate.Succeeds("bootstrap status 2>&1 | grep 'found in use at 192.0.2.11'"))

	// It now looks like a cluster that has only just come back.
	c.PowerCut()
	c.WaitMasters("n1")
	c.Kubectl("get", "configmap", "later")
	if roster := kubeSystem(c, "get", "configmaps", "-o", "jsonpath={..annotations}"); matches(roster, "recovery-v1") {
		t.Fatalf("the real cluster was told of the recovery:\n%s", roster)
	}
}

// pack reads files in a host's /root, and returns the way to put them on another.
func pack(t *testing.T, from *cluster.Cluster, names ...string) (unpack func(to *cluster.Cluster)) {
	t.Helper()
	from.Run(append([]string{"tar", "-C", "/root", "-cf", "/var/carried.tar"}, names...)...)
	carried, err := from.Host.ReadFile(t.Context(), "/var/carried.tar")
	from.Must(err)
	return func(to *cluster.Cluster) {
		to.WriteFile("/var/carried.tar", string(carried))
		to.Run("tar", "-C", "/root", "-xf", "/var/carried.tar")
	}
}
