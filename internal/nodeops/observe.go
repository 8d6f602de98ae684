package nodeops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/internal/wake"
)

func askNodes(ctx context.Context, server kube.Server, c status.Cluster, names []string) map[string]status.Answer {
	return survey.Through(server).Reports(ctx, c, names)
}

func (o *Operator) objects(ctx context.Context) (c status.Cluster, err error) {
	err = o.api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		c, err = survey.Through(server).Objects(ctx)
		return err
	})
	return c, err
}

// observe reads the cluster, and asks the servers and the node in question. It also learns whom to turn to next.
func (o *Operator) observe(ctx context.Context, name string) (status.Cluster, error) {
	c, err := o.objects(ctx)
	if err != nil {
		return c, err
	}
	asked := slices.DeleteFunc(c.Names(), func(other string) bool { return other != name && roster.Find(c.Servers, other) == nil })
	c.Answers = o.reports(ctx, o.api.Current(), c, asked)
	if addresses, _ := roster.Endpoints(c.Servers); len(addresses) > 0 {
		o.api.Learn(addresses)
	}
	// Answers that were cut short say nothing about the nodes.
	return c, ctx.Err()
}

// find observes the cluster, and refuses a name that it does not know.
func (o *Operator) find(ctx context.Context, verb, name string) (status.Cluster, error) {
	c, err := o.observe(ctx, name)
	if err == nil && !knows(c, name) {
		names := c.Names()
		if len(names) > 10 {
			names = append(names[:10], "…")
		}
		err = &Refusal{Action: verb + " " + name, Reason: "the cluster has no such node; it has " + strings.Join(names, ", ") +
			"\n  the name is free; to join a machine under it, begin with: bootstrap token create"}
	}
	return c, err
}

// findNode is find for an operation that needs a Node which is staying.
func (o *Operator) findNode(ctx context.Context, verb, name string) (status.Cluster, error) {
	c, err := o.find(ctx, verb, name)
	switch {
	case err != nil:
	case c.IsRemoved(name):
		err = &Refusal{Action: verb + " " + name, Reason: "it is being removed", Remedy: "bootstrap node remove " + name}
	case c.Node(name) == nil:
		err = &Refusal{Action: verb + " " + name, Reason: "it has no Node; restart its kubelet, or remove it if the machine is gone", Remedy: "bootstrap status"}
	}
	return c, err
}

// findChangeable is findNode for a change of role.
func (o *Operator) findChangeable(ctx context.Context, verb, name string) (status.Cluster, error) {
	c, err := o.findNode(ctx, verb, name)
	if err == nil && c.Ejecting {
		err = &Refusal{Action: verb + " " + name, Reason: status.BeingEjected, Remedy: "bootstrap eject"}
	}
	return c, err
}

func knows(c status.Cluster, name string) bool {
	return slices.Contains(c.Names(), name) || hasRecord(c, name)
}

func hasRecord(c status.Cluster, name string) bool {
	return slices.ContainsFunc(c.Records, func(r admission.Record) bool { return r.Name == name })
}

func answers(c status.Cluster, name string) bool {
	answer, asked := c.Answers[name]
	return asked && answer.Err == nil
}

func refuse(action string, refusal *membership.Refusal) error {
	if refusal == nil {
		return nil
	}
	return &Refusal{Action: action, Reason: reasonOf(refusal), Remedy: refusal.Remedy}
}

// reasonOf drops the controller's own words for what cannot be done, since the command has its own.
func reasonOf(refusal *membership.Refusal) string {
	if _, reason, found := strings.Cut(refusal.Reason, ": "); found && strings.HasPrefix(refusal.Reason, "cannot ") {
		return reason
	}
	return refusal.Reason
}

// foresee returns what the controller would refuse a node that had these labels, before it first changed etcd, or nil.
func foresee(c status.Cluster, name string, roles []roster.Role) *membership.Refusal {
	m := c.Membership()
	node := &m.Nodes[slices.IndexFunc(m.Nodes, func(n membership.Node) bool { return n.Name == name })]
	wasLabelled := len(node.Roles) > 0
	node.Roles, node.Tainted, node.Progress.Problem = roles, m.TaintedMasters, ""
	// Each server's entry takes a few writes at most.
	for range 8 * len(m.Nodes) {
		step, pending := membership.Next(m)
		if i := slices.IndexFunc(pending, func(r membership.Refusal) bool { return r.Node == name && r.Remedy != "" }); i >= 0 {
			return &pending[i]
		}
		if step.Action != membership.WriteRoster {
			break
		}
		m.Servers = step.Servers
		for i, server := range m.Servers {
			if server.Name == name && server.Slipped && wasLabelled && len(roles) == 0 {
				return &membership.Refusal{Reason: "most of etcd's voters would be without their label, which counts as a slip; demote one node at a time", Remedy: "bootstrap status"}
			}
			if membership.NeedsKeys(server) {
				m.Servers[i].Sealed = []byte("the keys")
			}
		}
	}
	return nil
}

const (
	// controllerWait is a number of looks that outlasts the start of a controller's pod.
	controllerWait = 30
	noController   = "no pod of " + string(component.Controller) + " is ready"
)

// needController refuses if nobody would act on a request, which would then take effect unwatched at some later time.
func (o *Operator) needController(ctx context.Context, c status.Cluster, action string) error {
	for tries := 0; !c.HasController(); tries++ {
		o.waiting("no controller", "waiting for a pod of "+string(component.Controller)+" to be ready")
		if tries == controllerWait || !wake.Pause(ctx, o.pace) {
			return &Refusal{Action: action, Reason: noController, Remedy: "bootstrap status"}
		}
		var err error
		if c, err = o.objects(ctx); err != nil {
			return err
		}
	}
	return nil
}

// pending returns what the controller waits for on a node's behalf, or else the fallback.
func pending(c status.Cluster, name, fallback string) *status.Problem {
	if !c.HasController() {
		return &status.Problem{Message: noController, Remedy: "bootstrap status"}
	}
	for _, refusal := range membership.Pending(c.Membership()) {
		if refusal.Node == name {
			return &status.Problem{Node: name, Message: refusal.Reason, Remedy: refusal.Remedy}
		}
	}
	return &status.Problem{Node: name, Message: fallback}
}

// await observes until nothing is unmet. It gives up early on a problem that keeps asking for the same remedy.
func (o *Operator) await(ctx context.Context, name string, unmet func(status.Cluster) *status.Problem) error {
	last, since := status.Problem{Message: "the cluster has not answered"}, time.Now()
	for {
		c, err := o.observe(ctx, name)
		if err != nil && ctx.Err() == nil {
			return err
		} else if err == nil {
			problem := unmet(c)
			if problem == nil {
				return nil
			}
			if problem.Remedy != last.Remedy {
				since = time.Now()
			}
			last = *problem
			o.progress.Detail(last.Headline())
			if last.Remedy != "" && time.Since(since) >= o.patience {
				return errors.New(last.String())
			}
		}
		if !wake.Pause(ctx, o.pace) {
			return fmt.Errorf("gave up waiting: %s", last)
		}
	}
}
