//go:build linux

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/layout"
)

// Configuration returns a file that has the lab's address ranges, and these further lines.
func Configuration(lines ...string) string {
	return strings.Join(append([]string{
		"apiVersion: keelson.dev/v1", "kind: Cluster", fmt.Sprintf("network: {podCIDRs: [%s], serviceCIDRs: [%s]}", lab.PodCIDR, lab.ServiceCIDR),
	}, lines...), "\n") + "\n"
}

// RenderFrom writes Assets from a Configuration.
func (c *Cluster) RenderFrom(lines ...string) Result {
	c.t.Helper()
	result := c.TryWithInput(Configuration(lines...), "bootstrap", "render", "--asset-dir", Assets, "--config", "-")
	c.Must(result.Err())
	return result
}

// TryConfiguration gives a Configuration to bootstrap apply. It may fail.
func (c *Cluster) TryConfiguration(lines ...string) Result {
	c.t.Helper()
	return c.TryWithInput(Configuration(lines...), "bootstrap", "apply", "--config", "-", "--timeout", "5m30s")
}

// Reconfigure applies a Configuration, which must succeed, and logs the steps.
func (c *Cluster) Reconfigure(lines ...string) Result {
	c.t.Helper()
	result := c.TryConfiguration(lines...)
	c.Must(result.Err())
	c.t.Logf("apply took %s: %s", result.Took, strings.Join(lines, "; "))
	return result
}

// EventsEtcdctl returns the command line that asks the host's own member of the etcd for Events.
func EventsEtcdctl(args ...string) []string {
	return append(strings.Fields(strings.Replace(etcdctl, fmt.Sprint(layout.EtcdClientPort), fmt.Sprint(layout.EventsClientPort), 1)), args...)
}

// EventsVotersAre is VotersAre for the etcd for Events.
func (c *Cluster) EventsVotersAre(names ...string) Condition {
	return func(ctx context.Context) error {
		var answer struct{ Members Members }
		printed, err := c.Host.Run(ctx, EventsEtcdctl("member", "list", "-w", "json")...)
		if err == nil {
			err = json.Unmarshal([]byte(printed), &answer)
		}
		if err != nil {
			return err
		}
		return answer.Members.areVoters(names)
	}
}

func (members Members) areVoters(names []string) error {
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	if !slices.EqualFunc(members, slices.Sorted(slices.Values(names)), func(m Member, name string) bool { return m.Name == name && !m.IsLearner }) {
		return fmt.Errorf("want the voters %v, and etcd has:\n%v", names, members)
	}
	return nil
}

// WriteEvent creates Events until one is found in the etcd that etcdctl asks, and returns its name.
func (c *Cluster) WriteEvent(etcdctl func(...string) []string) (name string) {
	c.t.Helper()
	c.Eventually("a new Event is in the etcd that should have it", func(ctx context.Context) error {
		name = unique("event")
		_, err := c.Core.Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: corev1.ObjectReference{Namespace: metav1.NamespaceDefault},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		return c.HasEvent(etcdctl, name, true)(ctx)
	})
	return name
}

// HasEvent is the condition that the etcd which etcdctl asks has the Event, or has not.
func (c *Cluster) HasEvent(etcdctl func(...string) []string, name string, want bool) Condition {
	return func(ctx context.Context) error {
		keys, err := c.Host.Run(ctx, etcdctl("get", "--keys-only", "/registry/events/default/"+name)...)
		if err == nil && (strings.TrimSpace(keys) != "") != want {
			err = fmt.Errorf("asked for the Event %s, etcd gave %q", name, keys)
		}
		return err
	}
}

// StatusIsHealthy is Healthy for a cluster in which this host need not run the whole control plane.
func (c *Cluster) StatusIsHealthy(context.Context) error {
	status, err := c.Status()
	if err == nil && (!status.Healthy || !status.RebootSafe) {
		err = fmt.Errorf("%v", status)
	}
	return err
}

// WaitStatus waits until StatusIsHealthy.
func (c *Cluster) WaitStatus() {
	c.t.Helper()
	c.awaitHealth("status finds the cluster healthy", c.StatusIsHealthy)
}
