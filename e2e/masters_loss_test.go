//go:build linux && lab

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/component"
)

// loss is one way to lose one master. A partition drops packets in silence, and leaves the master running.
type loss struct {
	partition bool
	// leads says that it is etcd's leader, and inUse that the worker's proxy sends the writes to it.
	leads, inUse bool
}

func losses() (all []loss) {
	for _, partition := range []bool{false, true} {
		all = append(all, loss{partition, true, true}, loss{partition, false, true}, loss{partition, true, false})
	}
	return all
}

func (l loss) String() string {
	return map[bool]string{false: "cut", true: "partitioned"}[l.partition] +
		map[bool]string{false: " follower", true: " leader"}[l.leads] +
		map[bool]string{false: " not in use", true: " in use"}[l.inUse]
}

func masterAfter(name string) string { return masters[(slices.Index(masters, name)+1)%len(masters)] }

func (l loss) survive(t *testing.T, c *cluster.Cluster) {
	through := c.On(worker)
	writer := through.StartWriter()
	lost := through.ServerInUse()
	if !l.inUse {
		lost = masterAfter(lost)
	}
	leader := lost
	if !l.leads {
		leader = masterAfter(lost)
	}
	c.MakeLeader(leader)
	members := c.Members()
	t.Logf("losing %s; %s leads, and the worker uses %s", lost, leader, through.ServerInUse())

	writesResume(t, through, func() {
		// The lab's own verbs, so that the writer counts this pause.
		if l.partition {
			c.Must(c.Lab.Partition(t.Context(), lost))
		} else {
			c.Must(c.Lab.Cut(t.Context(), lost))
		}
	})
	if l.partition {
		c.Must(takesNoWrite(c.On(lost).Direct())(t.Context()))
	}
	writer.WaitForWrite()
	t.Logf("a client that waits for each answer was held up for %s", writer.LongestPause())

	c.Must(c.Lab.Heal(t.Context()))
	c.BootTogether(lost)
	c.WaitMasters(masters...)
	same(t, "the members", c.Members().String(), members.String())
	writer.Finish()
}

func takesNoWrite(c *cluster.Cluster) cluster.Condition {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if c.Writes(ctx) == nil {
			return errors.New("a write was acknowledged on " + c.Host.Name())
		}
		return nil
	}
}

func provenEverywhere(c *cluster.Cluster) string {
	var lines []string
	for _, master := range masters {
		for _, name := range usualBootPath() {
			lines = append(lines, fmt.Sprint(master, " ", name, " ", c.On(master).Proven(name)))
		}
	}
	return strings.Join(lines, "\n")
}

// bootsFarApart leaves one master alone for longer than any deadline that might make it try an earlier revision.
func bootsFarApart(t *testing.T, c *cluster.Cluster) {
	through := c.On(worker)
	writer := through.StartWriter()
	members, proven := c.Members(), provenEverywhere(c)
	c.CutTogether(everyone...)

	through.Boot()
	c.Throughout(30*time.Second, "the worker waits", takesNoWrite(through))
	c.BootTogether("n3")
	c.Throughout(130*time.Second, "one master of three takes no write", takesNoWrite(through))

	powerOn := c.BootTogether("n2")
	writer.WaitForWrite()
	t.Logf("first write through the worker %s after the second master's power-on", cluster.Since(powerOn))
	writer.Verify()
	through.NewReplicaSetIsScheduled()
	t.Logf("a pod is scheduled %s after it", cluster.Since(powerOn))
	through.Eventually("the cluster has given up on n1", func(ctx context.Context) error {
		if err := through.NodeIsReady("n1")(ctx); err == nil || through.Reads(ctx) != nil {
			return errors.New("its Node is still ready, or the API does not answer")
		}
		return nil
	})

	c.Boot()
	c.WaitMasters(masters...)
	same(t, "the members", c.Members().String(), members.String())
	same(t, "the proven revisions", provenEverywhere(c), proven)
	c.Kubectl("delete", "replicasets", "--all")
	c.NewDeploymentGetsPod(cluster.Ready)
	writer.Finish()
}

func stoppedEtcd(t *testing.T, c *cluster.Cluster) {
	n2 := c.On("n2")
	server := n2.Run("pgrep", "-x", "kube-apiserver")
	direct := n2.Direct()
	writer := direct.StartWriter()
	resume := n2.StopEtcd()
	writer.WaitForWrite()
	c.Eventually("its API server is ready", n2.Succeeds("kubectl --server https://"+n2.Host.Address()+":6443 get --raw /readyz"))
	c.Throughout(15*time.Second, "n2 serves the API with no etcd of its own", n2.EtcdIsSilent, direct.Writes, direct.Reads)
	same(t, "its API server's process", n2.Run("pgrep", "-x", "kube-apiserver"), server)
	c.Diagnose(cluster.Cause{Node: "n2", Component: etcd})

	resume()
	c.WaitMasters(masters...)
	writer.Finish()
}

func emptiedEtcd(t *testing.T, c *cluster.Cluster) {
	n2 := c.On("n2")
	writer := c.On(worker).StartWriter()
	members := c.Members()
	n2.StopEtcd()
	n2.Sh("rm -r /var/lib/etcd/*; sync -f /var")
	n2.PowerCut()

	problems := c.Diagnose(cluster.Cause{Node: "n2", Message: "log.* is gone"})
	c.Eventually("n2 serves the API from the others' data", n2.Direct().Reads)
	c.Throughout(20*time.Second, "the emptied member neither founds nor votes", n2.EtcdIsSilent, n2.Succeeds("! ls /var/lib/etcd/member"))
	same(t, "the members", c.Members().String(), members.String())

	c.Remedy(problems)
	c.WaitMasters(masters...)
	hasNewMember(t, c, "n2", members)
	writer.Finish()
}

func hasNewMember(t *testing.T, c *cluster.Cluster, name string, before cluster.Members) {
	t.Helper()
	now := c.Members()
	for _, master := range masters {
		if renewed := now.Named(master).ID != before.Named(master).ID; renewed != (master == name) {
			t.Fatalf("want a new member for %s alone, and etcd has:\n%v\nit had:\n%v", name, now, before)
		}
	}
}

// wipedMaster loses the machine that founded the cluster, and its asset directory with it.
func wipedMaster(t *testing.T, c *cluster.Cluster) {
	n2 := c.On("n2")
	writer := c.On(worker).StartWriter()
	members := c.Members()
	c.Wipe()

	mentions(t, c.Expect(1, n2.Invite("--role", "control-plane").Command()...).Stderr, "node remove n1")
	same(t, "the members after a refused join", n2.Members().String(), members.String())

	remedy := n2.Diagnose(cluster.Cause{Node: "n1", Message: "wiped"})[0].Remedy
	t.Logf("n2$ %s", remedy)
	printed := strings.Split(n2.Sh(remedy), "\n")
	join := printed[len(printed)-1]
	mentions(t, join, "^bootstrap join ")
	c.Sh(join)

	c.WaitMasters(masters...)
	hasNewMember(t, c, "n1", members)
	same(t, "its peer URL", fmt.Sprint(c.Members().Named("n1").PeerURLs), fmt.Sprint(members.Named("n1").PeerURLs))
	writer.Finish()
}

func labelsRemovedFromAll(t *testing.T, c *cluster.Cluster) {
	through := c.On(worker)
	writer := through.StartWriter()
	members := c.Members()
	c.Unlabel(masters...)
	c.Eventually("the control plane's pods are gone", parentsAreGone(c, component.ControlPlane()...))
	writer.WaitForWrite()
	through.NewDeploymentGetsPod(cluster.Ready)
	t.Logf("longest pause from the mistake itself: %s", writer.LongestPause())

	powerOn := c.PowerCutTogether(everyone...)
	writer.WaitForWrite()
	t.Logf("first write through the worker %s after power-on", cluster.Since(powerOn))
	writer.Verify()
	through.NewDeploymentGetsPod(cluster.Ready)
	same(t, "the members", c.Members().String(), members.String())

	var causes []cluster.Cause
	for _, master := range masters {
		keysOf(t, c.On(master))
		causes = append(causes, cluster.Cause{Node: master, Message: "label"})
	}
	c.Remedy(c.Diagnose(causes...))
	c.WaitMasters(masters...)
	same(t, "the members", c.Members().String(), members.String())
	writer.Finish()
}

func refusalsWithMasterDown(t *testing.T, c *cluster.Cluster) {
	for _, node := range everyone {
		c.Node("safe-to-stop", node)
	}
	n2 := c.On("n2")
	writer := c.On(worker).StartWriter()
	members := c.Members()
	c.CutTogether("n3")
	c.Diagnose(cluster.Cause{Node: "n3"})

	for _, command := range [][]string{{"safe-to-stop", "n2"}, {"demote", "n2", "--yes"}, {"remove", "n2", "--yes"}} {
		mentions(t, c.Expect(1, append([]string{"bootstrap", "node"}, command...)...).Output(), "n2", "n3")
	}
	c.Node("safe-to-stop", worker)
	mentions(t, c.Kubectl("get", "nodes", "-l", cluster.RoleLabel, "-o", "name"), "node/n2")

	// kubectl cannot be refused, so the controller has to.
	c.Unlabel("n2")
	c.Diagnose(cluster.Cause{Node: "n2", Message: "voter.*n3|n3.*voter"})
	c.Throughout(20*time.Second, "n2 stays a master", n2.Succeeds("ls /etc/kubernetes/pki/ca.key /var/lib/etcd/member"), knowsMasters(c.On(worker), masters...))
	c.Eventually("n2 serves", n2.Direct().Writes)
	same(t, "the members", c.Members().String(), members.String())

	c.Label("n2")
	c.BootTogether("n3")
	c.WaitMasters(masters...)
	same(t, "the members", c.Members().String(), members.String())
	writer.Finish()
}
