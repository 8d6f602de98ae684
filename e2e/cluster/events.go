//go:build linux

package cluster

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/layout"
)

// EventsEtcdctl returns the command line that asks the host's own member of the etcd for Events.
func EventsEtcdctl(args ...string) []string {
	return append(strings.Fields(strings.Replace(etcdctl, fmt.Sprint(layout.EtcdClientPort), fmt.Sprint(layout.EventsClientPort), 1)), args...)
}

// EventsVotersAre is VotersAre for the etcd for Events.
func (c *Cluster) EventsVotersAre(names ...string) Condition {
	return c.votersAre(EventsEtcdctl, names)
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
