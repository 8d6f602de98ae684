//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/token"
)

// TestJoin has blank hosts join one master. Each story but the last takes its node out again.
func TestJoin(t *testing.T) {
	beyondCore(t)
	shared := cluster.ShareHosts(t, 5, nil)
	for _, story := range []struct {
		name string
		tell func(t *testing.T, c, n2 *cluster.Cluster)
	}{
		{"refused", refusedJoins},
		{"repeated", repeatedJoin},
		{"missing programs", joinWithMissingPrograms},
		{"other version", joinWithOtherVersion},
		{"node flags", joinWithNodeFlags},
		{"interrupted", interruptedJoin},
		{"learner that never starts", learnerThatNeverStarts},
	} {
		t.Run(story.name, func(t *testing.T) {
			c := shared.Use(t)
			n2 := c.On("n2")
			story.tell(t, c, n2)
			for _, name := range strings.Fields(c.Kubectl("get", "nodes", "--field-selector", "metadata.name!=n1", "-o", "jsonpath={.items[*].metadata.name}")) {
				c.Node("remove", name, "--yes")
			}
			n2.Wipe()
			c.WaitMasters("n1")
		})
	}
	t.Run("four labels at once", func(t *testing.T) { fourLabelsAtOnce(t, shared.Use(t)) })
}

func edited(c *cluster.Cluster, invitation cluster.Invitation, edit func(*token.Token)) cluster.Invitation {
	parsed, err := token.Parse(invitation.Token)
	c.Must(err)
	edit(&parsed)
	return cluster.Invitation{Addresses: invitation.Addresses, Token: parsed.Text()}
}

func refusedJoins(t *testing.T, c, n2 *cluster.Cluster) {
	expired, good, deleted := c.Invite("--ttl", "1s"), c.Invite(), c.Invite()
	parsed, err := token.Parse(deleted.Token)
	c.Must(err)
	listed := c.Run("bootstrap", "token", "list")
	if !strings.Contains(listed, parsed.ID) || strings.Contains(listed, parsed.Secret) {
		t.Fatalf("want the ID %s, and not its secret, in:\n%s", parsed.ID, listed)
	}
	c.Run("bootstrap", "token", "delete", parsed.ID)
	blank := c.Lab.Host("n5").Address()

	for _, bad := range []struct {
		name, cause string
		command     []string
	}{
		{"mistyped token", "mistyped", cluster.Invitation{Addresses: good.Addresses, Token: good.Token[:len(good.Token)-1]}.Command()},
		{"wrong secret", "does not accept", edited(c, good, func(k *token.Token) { k.Secret = "0123456789abcdef" }).Command()},
		{"deleted token", "deleted", deleted.Command()},
		{"expired token", "expired", expired.Command()},
		{"expired token with an edited date", "does not accept|expired", edited(c, expired, func(k *token.Token) { k.Expires = time.Now().Add(time.Hour) }).Command()},
		{"wrong CA", "wrong CA", edited(c, good, func(k *token.Token) { k.Cluster = strings.Repeat("0", len(k.Cluster)) }).Command()},
		{"no master there", blank + ".*refused", cluster.Invitation{Addresses: blank, Token: good.Token}.Command()},
		{"no such interface", "eth9", good.Command("--interface", "eth9")},
		{"another node's token", "token is for another name", c.Invite("--node", "n3").Command()},
		{"taken name", "node remove n1", good.Command("--node-name", "n1")},
	} {
		result := n2.Try(bad.command...)
		t.Logf("%s: exit status %d after %s", bad.name, result.Status, result.Took)
		if result.Status == 0 {
			t.Fatalf("%s: it joined:\n%v", bad.name, result)
		}
		if !matches(result.Stderr, bad.cause) || result.Took > 15*time.Second || strings.Contains(result.Output(), bad.command[4]) {
			c.Miss("%s: want the cause %q within seconds, and no token, from:\n%v", bad.name, bad.cause, result)
		}
		same(t, "what "+bad.name+" left", n2.Run("sh", "-c", "ls -d /etc/kubernetes/kubelet.conf /etc/kubernetes/manifests/* 2>/dev/null; true"), "")
	}
	same(t, "the Nodes", c.Kubectl("get", "nodes", "-o", "name"), "node/n1")

	// None of that stands in the way of a good join, nor does one dead address.
	c.Join(cluster.Invitation{Addresses: blank + "," + good.Addresses, Token: good.Token}, "n2")
	works(t, c, n2, "n2")
}

// works checks, with no wait, what the exit of a worker's join means.
func works(t *testing.T, c, host *cluster.Cluster, node string) {
	t.Helper()
	c.Must(cluster.All(c.NodeIsReady(node), host.Writes)(t.Context()))
	host.Run("bootstrap", "status", "--local")
	c.WaitHealthy()
	nothingTemporaryIsLeft(t, host)
}

// decoyRoute gives a host a default route that does not lead to the cluster, as a public interface would.
const decoyRoute = `ip link add eth1 type veth peer name eth1-peer; ip address add 198.51.100.12/24 dev eth1
ip link set eth1-peer up; ip link set eth1 up; ip route replace default via 198.51.100.1 dev eth1`

func repeatedJoin(t *testing.T, c, n2 *cluster.Cluster) {
	n2.Sh(decoyRoute)
	invitation := c.Invite()
	mentions(t, n2.Expect(0, invitation.Command()...).Stderr, n2.Host.Address()+" on eth0")
	same(t, "its address", internalAddress(c, "n2"), n2.Host.Address())
	works(t, c, n2, "n2")

	state := func() string {
		return hostFiles(n2) + "\n" + n2.Run("pgrep", "-l", "^(kubelet|proxy|checkpointer)$") + "\n" + c.Kubectl("get", "node", "n2", "-o", "jsonpath={.metadata.uid}")
	}
	before := state()
	c.Join(invitation, "n2")
	n2.Run("bootstrap", "join", invitation.Addresses)
	if after := state(); after != before {
		c.Miss("joining again changed the node, from:\n%s\nto:\n%s", before, after)
	}

	// All that join wrote is on the disk when it exits.
	n2.PowerCut()
	n2.Eventually("the worker's proxy takes a write", n2.Writes)
	c.WaitHealthy()
}

func internalAddress(c *cluster.Cluster, node string) string {
	return c.Kubectl("get", "node", node, "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
}

func hasClustersPrograms(t *testing.T, c, host *cluster.Cluster) {
	t.Helper()
	const batons = "sha256sum " + layout.Lib + "/bin/*/baton"
	same(t, "its baton", host.Sh(batons), c.Sh(batons))
	same(t, "its running proxy", host.Sh("sha256sum </proc/$(pgrep -x proxy)/exe"), c.Sh("sha256sum </usr/local/bin/proxy"))
}

func joinWithMissingPrograms(t *testing.T, c, n2 *cluster.Cluster) {
	n2.Sh("cd /usr/local/bin; rm baton checkpointer controller proxy")
	c.Join(c.Invite(), "n2")
	works(t, c, n2, "n2")
	hasClustersPrograms(t, c, n2)

	// The image that it was given has the controller too.
	c.Node("promote", "n2")
	c.Must(c.VotersAre("n1", "n2")(t.Context()))
	c.WaitMasters("n1", "n2")
}

func joinWithOtherVersion(t *testing.T, c, n2 *cluster.Cluster) {
	version := c.Run("baton", "--version")
	if len(version) < 8 {
		t.Fatalf("the version %q is too short to be found in a program\n  build the programs with make", version)
	}
	other := version[:len(version)-5] + "other"
	n2.Sh(fmt.Sprintf("cd /usr/local/bin; LC_ALL=C sed -i 's/%s/%s/g' bootstrap baton checkpointer controller proxy", version, other))
	mentions(t, n2.Run("bootstrap", "version"), other)
	c.Join(c.Invite(), "n2")
	works(t, c, n2, "n2")
	hasClustersPrograms(t, c, n2)
}

func joinWithNodeFlags(t *testing.T, c, n2 *cluster.Cluster) {
	const name, address = "rack-2.example", "192.0.2.102"
	n2.Run("ip", "address", "add", address+"/24", "dev", "eth0")
	joined := n2.Expect(0, c.Invite("--role", "control-plane", "--node", name).Command(
		"--node-name", name, "--address", address, "--zone", "south", "--alt-names", "Second.Example.com")...)
	mentions(t, joined.Stderr, address)

	c.Must(c.VotersAre("n1", name)(t.Context()))
	same(t, "its peer URL", fmt.Sprint(c.Members().Named(name).PeerURLs), "[https://"+address+":2380]")
	same(t, "its address", internalAddress(c, name), address)
	same(t, "its zone", c.Kubectl("get", "node", name, "-o", `jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}`), "south")
	c.Kubectl("--server", "https://"+address+":6443", "--tls-server-name", "second.example.com", "get", "--raw", "/readyz")
	c.Eventually("flannel uses that address", flannelUses(c, name, address))
	n2.WaitHealthy()
}

func flannelUses(c *cluster.Cluster, node, address string) cluster.Condition {
	return func(context.Context) error {
		if got := c.Kubectl("get", "node", node, "-o", `jsonpath={.metadata.annotations.flannel\.alpha\.coreos\.com/public-ip}`); got != address {
			return fmt.Errorf("its address is %q", got)
		}
		return nil
	}
}

// interruptedJoin stops a master's join at every step, by a kill and now and then by a power cut.
func interruptedJoin(t *testing.T, c, n2 *cluster.Cluster) {
	writer := c.StartWriter()
	founder := c.Members().Named("n1").ID
	invitation := c.Invite("--role", "control-plane")
	for number, steps := 1, 1; number <= steps; number++ {
		at := cluster.Interruption{
			Command: invitation.Command(), Step: func(s cluster.Step) bool { return s.Number >= number }, After: time.Second, Cut: number%3 == 0,
		}
		step := n2.Interrupt(at)
		t.Logf("stopped up to %s into %s; power cut: %t", at.After, step, at.Cut)
		steps = step.Of
		n2.Boot()
	}
	c.Join(invitation, "n2")
	c.Must(c.VotersAre("n1", "n2")(t.Context()))
	members := n2.Members()
	if members.Named("n1").ID != founder {
		t.Fatalf("n2 is in another cluster:\n%v", members)
	}
	c.WaitMasters("n1", "n2")
	nothingTemporaryIsLeft(t, n2)

	c.Join(invitation, "n2")
	same(t, "the members after one more join", c.Members().String(), members.String())
	writer.Finish()
}

func learnerThatNeverStarts(t *testing.T, c, n2 *cluster.Cluster) {
	keys := keysOf(t, c)
	c.Join(c.Invite(), "n2")
	n2.Run("ctr", "-n", "k8s.io", "images", "remove", mainContainer(c, etcd).Image)
	writer := c.StartWriter()
	learnerWaits := func(ctx context.Context) error {
		members, err := c.ListMembers(ctx)
		if err == nil && (len(members) != 2 || len(members.Learners()) != 1) {
			err = fmt.Errorf("etcd has:\n%v", members)
		}
		return err
	}

	mentions(t, c.Expect(1, "bootstrap", "node", "promote", "n2", "--timeout", "15s").Stderr, "n2")
	c.Eventually("n2 has a learner", learnerWaits)
	c.Throughout(10*time.Second, "the learner has no vote, and writes go on", learnerWaits, c.Writes)
	c.Diagnose(cluster.Cause{Node: "n2", Component: etcd, Message: "image"})
	t.Logf("longest pause: %s", writer.LongestPause())

	// The one voter needs nobody else to come back.
	c.CutTogether("n1", "n2")
	c.Boot()
	writer.WaitForWrite()
	n2.Boot()

	c.Node("demote", "n2", "--yes")
	c.Must(c.VotersAre("n1")(t.Context()))
	c.Eventually("n2 has given up the keys", keys.areGoneFrom(n2))
	writer.Finish()
}

func fourLabelsAtOnce(t *testing.T, c *cluster.Cluster) {
	five := []string{"n1", "n2", "n3", "n4", "n5"}
	c.Join(c.Invite(), five[1:]...)
	writer := c.StartWriter()
	began := time.Now()
	c.Label(five[1:]...)
	c.Within(8*time.Minute, "all five vote", cluster.All(func(ctx context.Context) error {
		members, err := c.ListMembers(ctx)
		for _, m := range members {
			if len(members.Learners()) > 1 || m.Name == "" && !m.IsLearner {
				t.Fatalf("want one learner at a time, and no voter that has not run:\n%v", members)
			}
		}
		return err
	}, c.VotersAre(five...)))
	t.Logf("five voters %s after the labels", cluster.Since(began))
	c.WaitMasters(five...)
	writer.Finish()
}
