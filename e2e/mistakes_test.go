//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/internal/component"
)

// mistake is something that an operator does with kubectl, and what has to follow.
type mistake struct {
	name string
	core bool
	// prepare, unless nil, is a good change without which the mistake cannot be made.
	prepare, commit func(*cluster.Cluster)
	// causes are what status names. A boot changes them only if causesAfterBoot is set.
	causes, causesAfterBoot []cluster.Cause
	// event, unless empty, is the reason of an Event on the pod of each cause's component.
	event string
	// pod is how far a new Deployment's pod comes, if not to Ready.
	pod cluster.Stage
	// refusesWrites means that admission lets nothing through, so the API only answers reads.
	refusesWrites bool
}

// TestMistakes makes each mistake on one master, cuts the power with it in place, and then does as status says.
func TestMistakes(t *testing.T) {
	shared := cluster.Share(t, nil)
	for _, m := range mistakes() {
		t.Run(m.name, func(t *testing.T) {
			if !m.core {
				beyondCore(t)
			}
			m.survive(t, shared.Use(t))
		})
	}

	// A boot registers the Node again, so the table never comes to this remedy.
	t.Run("deleted node with no reboot", func(t *testing.T) {
		beyondCore(t)
		c := shared.Use(t)
		collect := deleteNode(c, c.Host.Name())
		collect()
		c.Eventually("its pods are gone", parentsAreGone(c, usualBootPath()...))
		c.Remedy(c.Diagnose(cluster.Cause{Message: "Node was deleted"}))
		c.WaitHealthy()
		c.NewDeploymentGetsPod(cluster.Ready)
	})
}

func (m mistake) survive(t *testing.T, c *cluster.Cluster) {
	if m.prepare != nil {
		m.prepare(c)
	}
	writer := c.StartWriter()
	apiAnswers := writer.WaitForWrite
	if m.refusesWrites {
		apiAnswers = func() { c.Eventually("the API answers a read", c.Reads) }
	}

	m.commit(c)
	c.Diagnose(m.causes...)
	apiAnswers()
	if m.event != "" {
		for _, cause := range m.causes {
			c.Eventually("the pod has the Event "+m.event, hasEvent(c, cause.Component, m.event))
		}
	}
	if !m.refusesWrites {
		t.Logf("longest pause from the mistake itself: %s", writer.LongestPause())
	}

	powerOn := c.PowerCut()
	apiAnswers()
	t.Logf("the API answers %s after power-on", cluster.Since(powerOn))
	writer.Verify()
	switch {
	case m.pod != "":
		c.NewDeploymentGetsPod(m.pod)
	case !m.refusesWrites:
		c.NewDeploymentGetsPod(cluster.Ready)
	}

	if m.causesAfterBoot != nil {
		m.causes = m.causesAfterBoot
	}
	c.Remedy(c.Diagnose(m.causes...))
	c.WaitHealthy()
	if m.pod != "" || m.refusesWrites {
		c.NewDeploymentGetsPod(cluster.Ready)
	}
	writer.Finish()
}

func hasEvent(c *cluster.Cluster, name component.Name, reason string) cluster.Condition {
	return func(ctx context.Context) error {
		pod, err := parentOf(ctx, c, name)
		if err != nil {
			return err
		}
		events, err := c.Core.Events(component.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
		if err != nil {
			return err
		}
		var seen strings.Builder
		for _, event := range events.Items {
			if event.Reason == reason {
				return nil
			}
			fmt.Fprintf(&seen, "\n  %s: %s", event.Reason, event.Message)
		}
		return fmt.Errorf("%s has only:%s", pod.Name, &seen)
	}
}
