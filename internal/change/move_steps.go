package change

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

const (
	// refusalPatience is how long the controller may refuse the same thing before the move counts as failed.
	refusalPatience = time.Minute
	askEvery        = 10 * time.Second
)

// moveSteps adds members before it removes any.
func (c *Client) moveSteps(ctx context.Context, m move) []step {
	if !m.needed {
		return nil
	}
	var steps []step
	if m.to.ExternalEtcd {
		steps = append(steps, step{"Move the API servers to the external etcd", 1, func() error { return c.follow(ctx, []string{config.ComponentAPIServer}) }})
	}
	return append(steps, []step{
		{"Move etcd's members", 1, func() error {
			if err := each(m.promote, func(node string) error { return c.setLabel(ctx, node, roster.Etcd.Label(), new("")) }); err != nil {
				return err
			}
			if err := c.requestShape(ctx, &m.to); err != nil {
				return err
			}
			return c.awaitMembers(ctx, m.to, m.demote, "")
		}},
		{"Take the etcd role from " + strings.Join(m.demote, ", "), len(m.demote), func() error {
			for i, node := range m.demote {
				if err := c.setLabel(ctx, node, roster.Etcd.Label(), nil); err != nil {
					return err
				}
				if err := c.awaitMembers(ctx, m.to, m.demote[i+1:], node); err != nil {
					return err
				}
			}
			return nil
		}},
		{"Take etcd's pods off the masters", len(m.writes), func() error { return c.writeAll(ctx, m.writes) }},
		{"Delete " + strings.Join(m.drop, ", "), len(m.drop), func() error {
			return each(m.drop, func(name string) error { return c.discard(ctx, file{"DaemonSet", name}) })
		}},
	}...)
}

// requestShape tells the controller, or with nil leaves it to the stored configuration again.
func (c *Client) requestShape(ctx context.Context, shape *roster.Shape) error {
	var value *string
	if shape != nil {
		text, _ := json.Marshal(shape) // it cannot fail for this type
		value = new(string(text))
	}
	return c.persist(ctx, func(ctx context.Context) error {
		_, err := c.client.CoreV1().ConfigMaps(component.Namespace).Patch(ctx, render.ConfigMapName, types.MergePatchType,
			metadataPatch("annotations", placement.Annotation, value), metav1.PatchOptions{})
		return err
	})
}

// awaitMembers waits until the controller has nothing left to do. The labels of the nodes in later are about to go.
func (c *Client) awaitMembers(ctx context.Context, shape roster.Shape, later []string, demoted string) error {
	waitingFor, remedy, since := "the API", "", time.Now()
	var askedAt time.Time
	for wake.Pause(ctx, pace) {
		// Asking every node is work for machines that are busy moving, so the roster says when it is worth it.
		if time.Since(askedAt) < askEvery && !c.rosterFits(ctx, shape, demoted) {
			continue
		}
		cluster, err := c.gather(ctx)
		askedAt = time.Now()
		if err != nil {
			continue
		}
		problem := cluster.Misplaced(func(r membership.Refusal) bool {
			// Members that are no node's are the user's, who may be on the way to an external etcd, or back.
			return r.Remedy != "" && (cluster.ExternalEtcd && slices.Contains(later, r.Node) || !slices.Contains(cluster.Names(), r.Node))
		})
		switch {
		case problem == nil:
			return nil
		case problem.Remedy == "" || problem.Remedy != remedy:
			since = time.Now()
		case time.Since(since) >= refusalPatience:
			return Failure{*problem}
		}
		waitingFor, remedy = problem.String(), problem.Remedy
		c.progress.Detail(problem.Headline())
	}
	return fmt.Errorf("gave up waiting for etcd's members, whose move goes on: %w\n  %s\n  to wait again, run the same command", ctx.Err(), waitingFor)
}

// rosterFits reports whether each server is listed with just the members that the shape gives it, and demoted with none.
func (c *Client) rosterFits(ctx context.Context, shape roster.Shape, demoted string) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configMap, err := c.client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, roster.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return false
	}
	servers, err := roster.Decode(configMap)
	return err == nil && !slices.ContainsFunc(servers, func(s roster.Server) bool {
		return s.Phase != roster.Serving || s.Name == demoted && slices.Contains(s.Roles, roster.Etcd) ||
			(s.Member != nil) != shape.Runs(s.Roles, component.Etcd) || (s.Events != nil && s.Events.Voter) != shape.Runs(s.Roles, component.Events)
	})
}
