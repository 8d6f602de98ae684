package nodeops

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

// Promote plans to give a node a role, in addition to any that it has.
func (o *Operator) Promote(ctx context.Context, name string, role roster.Role) (*Plan, error) {
	c, err := o.findChangeable(ctx, "promote", name)
	if err == nil {
		err = canPromote(c, name, role)
	}
	// A server that has only lost its label may be the one on which the controller would run.
	if err == nil && roster.Find(c.Servers, name) == nil {
		err = o.needController(ctx, c, "promote "+name)
	}
	if err != nil {
		return nil, err
	}
	p := &Plan{Outcome: fmt.Sprintf("%s serves in the role %s.", name, role.Word())}
	if !slices.Contains(roster.RolesOf(c.Node(name)), role) || role == roster.Etcd && roster.Lends(c.Node(name)) {
		p.add(fmt.Sprintf("label %s %s", name, role.Label()), func(ctx context.Context) error {
			return o.setLabels(ctx, name, map[string]*string{role.Label(): new("")})
		})
	}
	p.add("wait until "+name+" serves from its DaemonSets, with proven checkpoints", func(ctx context.Context) error {
		err := o.await(ctx, name, func(c status.Cluster) *status.Problem {
			problem := c.Unfinished(name)
			if problem == nil {
				noteEvenVoters(p, c)
			}
			return problem
		})
		if err != nil {
			return fmt.Errorf("%w\nthe label stays, so the promotion goes on; to call it off: bootstrap node demote %s", err, name)
		}
		return nil
	})
	return p, nil
}

func canPromote(c status.Cluster, name string, role roster.Role) error {
	action, node := "promote "+name, c.Node(name)
	switch {
	case role == roster.Etcd && c.ExternalEtcd:
		return &Refusal{Action: action, Reason: "the cluster's etcd is external"}
	case roster.Find(c.Servers, name) != nil:
		return nil
	case !answers(c, name) && !kube.IsReady(node):
		return &Refusal{Action: action, Reason: fmt.Sprintf("it is not ready, and does not answer: %v", c.Answers[name].Err), Remedy: "bootstrap status"}
	}
	labelled := node.DeepCopy()
	metav1.SetMetaDataLabel(&labelled.ObjectMeta, role.Label(), "")
	return refuse(action, foresee(c, name, roster.RolesOf(labelled)))
}

func noteEvenVoters(p *Plan, c status.Cluster) {
	if voters := len(c.Voters()); voters > 0 && voters%2 == 0 {
		p.note("etcd has %d voters, which tolerate no more failures than %d would", voters, voters-1)
	}
}

// Demote plans to make a node a worker.
func (o *Operator) Demote(ctx context.Context, name string) (*Plan, error) {
	c, err := o.findChangeable(ctx, "demote", name)
	if err != nil {
		return nil, err
	}
	p := &Plan{Outcome: name + " is a worker."}
	if hasRole(c, name) {
		if err := o.canLeave(ctx, c, "demote", name); err != nil {
			return nil, err
		}
		if err := refuse("demote "+name, foresee(c, name, nil)); err != nil {
			return nil, err
		}
		p.Question = fmt.Sprintf("Demote %s, which deletes its etcd data and its copy of the cluster's keys?", name)
		o.addDemotion(p, c, name)
		o.noteOwnServer(p, c, name)
	}
	lived := answers(c, name)
	p.add("wait until "+name+" has wiped its keys", func(ctx context.Context) error { return o.awaitWipe(ctx, p, name, lived) })
	return p, nil
}

func hasRole(c status.Cluster, name string) bool {
	return roster.Find(c.Servers, name) != nil || c.Node(name) != nil && len(roster.RolesOf(c.Node(name))) > 0
}

func (o *Operator) canLeave(ctx context.Context, c status.Cluster, verb, name string) error {
	if err := refuse(verb+" "+name, membership.CanLeave(c.Membership(), name)); err != nil {
		return err
	}
	return o.needController(ctx, c, verb+" "+name)
}

// recheck asks again just before a request, since a question or a drain can take any time.
func (o *Operator) recheck(ctx context.Context, p *Plan, verb, name string) error {
	c, err := o.observe(ctx, name)
	if err == nil && knows(c, name) {
		err = refuse(verb+" "+name, membership.CanLeave(c.Membership(), name))
	}
	if err != nil && p.cordons {
		return staysCordoned(err, name)
	}
	return err
}

// noteOwnServer warns if the kubeconfig in use leads to the master that is leaving.
func (o *Operator) noteOwnServer(p *Plan, c status.Cluster, name string) {
	own, err := url.Parse(o.api.Own())
	if server := roster.Find(c.Servers, name); err == nil && server != nil && (own.Hostname() == server.Address.String() || own.Hostname() == name) {
		p.note("your kubeconfig points at %s, which then serves no API; use another of its contexts, or on a master that stays make a new one: bootstrap kubeconfig", name)
	}
}

// restoration returns the command that gives a node back the roles that it has now.
func restoration(c status.Cluster, name string) string {
	roles := roster.RolesOf(c.Node(name))
	if server := roster.Find(c.Servers, name); server != nil && len(server.Roles) > 0 {
		roles = server.Roles
	}
	switch {
	case len(roles) > 1:
		// The labels go back together, since promote would wait with the other role still missing.
		command := "kubectl label node " + name
		for _, role := range roles {
			command += " " + role.Label() + "="
		}
		return command
	case len(roles) == 1 && roles[0] != roster.ControlPlane:
		return "bootstrap node promote " + name + " --role " + roles[0].Word()
	}
	return "bootstrap node promote " + name
}

func (o *Operator) addDemotion(p *Plan, c status.Cluster, name string) {
	undo := restoration(c, name)
	p.add("take the role labels off "+name, func(ctx context.Context) error {
		if err := o.recheck(ctx, p, "demote", name); err != nil {
			return err
		}
		return o.setLabels(ctx, name, map[string]*string{
			roster.ControlPlane.Label(): nil, roster.MasterLabel: nil, roster.APIServer.Label(): nil, roster.Etcd.Label(): nil,
		})
	})
	p.add("wait until "+name+" has left the servers and etcd", func(ctx context.Context) error {
		if err := o.await(ctx, name, func(c status.Cluster) *status.Problem { return stillServer(p, c, name) }); err != nil {
			return fmt.Errorf("%w\nthe labels are off, so the demotion goes on; to call it off: %s", err, undo)
		}
		return nil
	})
}

// stillServer returns nil once both the roster and etcd's own list are without the node.
func stillServer(p *Plan, c status.Cluster, name string) *status.Problem {
	members := c.Members()
	switch {
	case roster.Find(c.Servers, name) != nil:
		return pending(c, name, "the controller has yet to release it")
	case !c.ExternalEtcd && len(members) == 0:
		return &status.Problem{Message: "no server can list etcd's members"}
	case slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Name == name }):
		return pending(c, name, "etcd still lists its member")
	}
	noteEvenVoters(p, c)
	return nil
}

// awaitWipe waits only for a machine that runs. One that answered before is taken to run for as long as its Node is ready.
func (o *Operator) awaitWipe(ctx context.Context, p *Plan, name string, lived bool) error {
	return o.await(ctx, name, func(c status.Cluster) *status.Problem {
		answer, node := c.Answers[name], c.Node(name)
		lived = lived || answers(c, name)
		switch {
		case !answers(c, name) && lived && kube.IsReady(node):
			return &status.Problem{Node: name, Message: fmt.Sprintf("it does not answer: %v", answer.Err)}
		case !answers(c, name):
			p.note("%s does not answer, so any keys that it had are still on its disk; it wipes them when it next reaches the cluster", name)
		case answer.Report.Worker && len(answer.Report.Remnants) == 0:
		case node != nil && roster.ProgressOf(node).Problem != "":
			return &status.Problem{Node: name, Message: roster.ProgressOf(node).Problem, Remedy: "bootstrap status"}
		case answer.Report.Worker:
			return &status.Problem{Node: name, Message: "it still has " + answer.Report.Remnants[0]}
		default:
			return &status.Problem{Node: name, Message: "it has yet to see that it is released"}
		}
		return nil
	})
}

// setLabels takes off the labels whose value is nil.
func (o *Operator) setLabels(ctx context.Context, name string, labels map[string]*string) error {
	values, err := json.Marshal(labels)
	if err != nil {
		return err
	}
	return o.patchNode(ctx, name, fmt.Sprintf(`{"metadata":{"labels":%s}}`, values))
}

func (o *Operator) patchNode(ctx context.Context, name, patch string) error {
	return o.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		_, err := server.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
}
