//go:build linux

package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RoleLabel makes a node a master.
const RoleLabel = "node-role.kubernetes.io/control-plane"

// longPatience is for whatever the masters do one at a time.
const longPatience = 5 * time.Minute

// Invitation is the command that bootstrap token create prints: bootstrap join ADDRESSES --token TOKEN.
type Invitation struct{ Addresses, Token string }

// Command returns the command line, with more flags.
func (i Invitation) Command(flags ...string) []string {
	return append([]string{"bootstrap", "join", i.Addresses, "--token", i.Token}, flags...)
}

// Invite creates a token. With --node, the name is for the caller to give again.
func (c *Cluster) Invite(flags ...string) Invitation {
	c.t.Helper()
	printed := c.persist("", append([]string{"bootstrap", "token", "create"}, flags...)...)
	var name []string
	if i := slices.Index(flags, "--node"); i >= 0 {
		name = []string{"--node-name", flags[i+1]}
	}
	if words := strings.Fields(printed); len(words) >= 5 {
		if i := (Invitation{Addresses: words[2], Token: words[4]}); strings.Join(i.Command(name...), " ") == printed {
			i.Addresses = strings.Trim(i.Addresses, "'") // a shell would take IPv6's brackets for a pattern
			return i
		}
	}
	c.t.Fatalf("token create printed no join command, or more than that:\n%s", printed)
	return Invitation{}
}

// Join runs the invitation on the hosts, all at once. It must succeed on each.
func (c *Cluster) Join(invitation Invitation, hosts ...string) {
	c.t.Helper()
	c.RunOnEach(hosts, invitation.Command()...)
}

// RunOnEach runs a command on the hosts, all at once, and logs how long it took. It must succeed on each.
func (c *Cluster) RunOnEach(hosts []string, args ...string) {
	c.t.Helper()
	var waits []func() Result
	for _, host := range hosts {
		waits = append(waits, c.On(host).Begin(args...))
	}
	for _, wait := range waits {
		result := wait()
		c.Must(result.Err())
		c.t.Logf("%s took %s on %s", strings.Join(args[:min(2, len(args))], " "), result.Took, result.Host)
	}
}

// JoinMasters joins the hosts with a token for the control plane.
func (c *Cluster) JoinMasters(hosts ...string) {
	c.t.Helper()
	c.Join(c.Invite("--role", "control-plane"), hosts...)
}

// Node runs bootstrap node, which must succeed, and logs how long it took.
func (c *Cluster) Node(args ...string) Result {
	c.t.Helper()
	result := c.Expect(0, append([]string{"bootstrap", "node"}, args...)...)
	c.t.Logf("node %s took %s", strings.Join(args, " "), result.Took)
	return result
}

// Label gives nodes the role label, with one command.
func (c *Cluster) Label(nodes ...string) {
	c.t.Helper()
	c.Kubectl(slices.Concat([]string{"label", "--overwrite", "node"}, nodes, []string{RoleLabel + "="})...)
}

// Unlabel takes the role label from nodes, with one command.
func (c *Cluster) Unlabel(nodes ...string) {
	c.t.Helper()
	c.Kubectl(slices.Concat([]string{"label", "node"}, nodes, []string{RoleLabel + "-"})...)
}

// MastersServe is the condition that just these hosts vote in etcd, and that the DaemonSets serve on each.
func (c *Cluster) MastersServe(hosts ...string) Condition {
	conditions := []Condition{c.VotersAre(hosts...)}
	for _, host := range hosts {
		conditions = append(conditions, c.On(host).DaemonSetsServe)
	}
	return All(conditions...)
}

// WaitMasters waits until MastersServe and the cluster is Healthy.
func (c *Cluster) WaitMasters(hosts ...string) {
	c.t.Helper()
	began := time.Now()
	c.awaitHealth(fmt.Sprintf("%v are the masters, and the cluster is healthy", hosts), All(c.MastersServe(hosts...), c.Healthy))
	c.t.Logf("healthy with the masters %v, after a wait of %s", hosts, Since(began))
}

// NodeIsReady is the condition that a Node is ready.
func (c *Cluster) NodeIsReady(name string) Condition {
	return func(ctx context.Context) error {
		node, err := c.Core.Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			err = fmt.Errorf("%s is not ready: %v", name, node.Status.Conditions)
		}
		return err
	}
}
