package change

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/config"
)

// Failure is a change that the cluster has turned down.
type Failure struct{ status.Problem }

func (f Failure) Error() string { return f.String() }

// The objects and the nodes' reports are not read at one instant, so one look can mix two states.
const (
	confirmSuccess = time.Second
	confirmFailure = 3 * time.Second
)

// follow waits until each component's present template serves everywhere, or one has failed.
func (c *Client) follow(ctx context.Context, components []string) error {
	return c.followAlso(ctx, components, func(status.Cluster) *status.Problem { return nil })
}

// followAlso is follow that also waits for as long as holdUp finds a problem.
func (c *Client) followAlso(ctx context.Context, components []string, holdUp func(status.Cluster) *status.Problem) error {
	var doneSince, failedSince time.Time
	lasted := func(since *time.Time, holds bool, needed time.Duration) bool {
		if !holds {
			*since = time.Time{}
		} else if since.IsZero() {
			*since = time.Now()
		}
		return holds && time.Since(*since) >= needed
	}
	for waitingFor := "the API"; ; {
		if cluster, err := c.gather(ctx); err == nil {
			rollout := cluster.Rollout(components, c.mountFailures(ctx))
			if problem := holdUp(cluster); problem != nil && !rollout.Failed {
				rollout.Problem = problem
			}
			if lasted(&failedSince, rollout.Failed, confirmFailure) {
				return Failure{*rollout.Problem}
			}
			if lasted(&doneSince, rollout.Problem == nil, confirmSuccess) {
				return nil
			}
			if rollout.Problem != nil && ctx.Err() == nil {
				waitingFor = rollout.Problem.Headline()
				c.progress.Detail(waitingFor)
				waitingFor = strings.Join(append([]string{waitingFor}, heldUp(cluster, components)...), "\n  ")
			}
		} else if ctx.Err() == nil {
			return fmt.Errorf("cannot follow the rollout: %w\n  on a master, run: bootstrap status --local", err)
		}
		if !wake.Pause(ctx, 2*pace) {
			return fmt.Errorf("gave up waiting for the rollout, which goes on: %w\n  %s\n  to wait again, run the same command", ctx.Err(), waitingFor)
		}
	}
}

// mountFailures returns by pod UID the host paths that keep failing to mount, of which a pod's own status says nothing.
func (c *Client) mountFailures(ctx context.Context) map[string]string {
	// The kubelet's back-off reaches this count after some 15 s.
	const lasting = 6
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	failures := map[string]string{}
	events, err := c.client.CoreV1().Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedMount"})
	if err != nil {
		return nil
	}
	for _, event := range events.Items {
		if event.Count >= lasting && strings.Contains(event.Message, "hostPath") {
			failures[string(event.InvolvedObject.UID)] = event.Message
		}
	}
	return failures
}

// heldUp names the nodes that are down and so halt a rollout: a DaemonSet counts their pods as the one that it may lack.
func heldUp(cluster status.Cluster, components []string) []string {
	var notes []string
	for _, node := range cluster.Nodes {
		if !cluster.IsOff(node.Name) {
			continue
		}
		halted := slices.DeleteFunc(slices.Clone(components), func(name string) bool {
			if component.Name(name).OnBootPath() {
				return !cluster.Runs(roster.RolesOf(&node), component.Name(name))
			}
			return name != config.ComponentKubeProxy && name != config.ComponentFlannel
		})
		if len(halted) > 0 {
			notes = append(notes, fmt.Sprintf("node %[1]s is down, which halts the rollout of %[2]s; bring it back, or run: bootstrap node remove %[1]s",
				node.Name, strings.Join(halted, ", ")))
		}
	}
	return notes
}
