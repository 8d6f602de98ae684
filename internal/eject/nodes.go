package eject

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
)

func (e *Ejector) order(c status.Cluster, forServer bool) convert.Order {
	order := convert.Order{Run: e.run, Cluster: e.record.Cluster, Server: e.record.Server, Endpoint: e.record.Endpoint, Templates: map[component.Name]corev1.PodTemplateSpec{}}
	for _, set := range c.DaemonSets {
		if name := component.Name(set.Name); forServer && slices.Contains(component.ControlPlane(), name) {
			order.Templates[name] = set.Spec.Template
		}
	}
	return order
}

// declined is the error of a node that is Keelson's, and stays so.
type declined struct{ error }

// unanswered is the error of a node that the API could not ask.
type unanswered struct{ error }

// ask repeats a request until the node answers.
func (e *Ejector) ask(ctx context.Context, node string, verb convert.Verb, order convert.Order) (answer convert.Answer, _ error) {
	var last error
	err := e.api.Do(ctx, func(attempt context.Context, s kube.Server) (err error) {
		if answer, err = tell(attempt, s, node, verb, order); ctx.Err() == nil {
			last = err
		}
		return passing(err)
	})
	// The attempt that the deadline cut short says least.
	if err != nil && last != nil {
		return answer, last
	}
	return answer, err
}

func tell(ctx context.Context, s kube.Server, node string, verb convert.Verb, order convert.Order) (answer convert.Answer, _ error) {
	request, err := json.Marshal(convert.Request{Version: convert.FormatVersion, Verb: verb, Order: order})
	if err != nil {
		return answer, kube.Final(err)
	}
	pods, err := s.CoreV1().Pods(component.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return answer, err
	}
	printed, err := survey.Through(s).Tell(ctx, node, pods.Items, request, convert.Subcommand)
	if err == nil {
		err = json.Unmarshal(printed, &answer)
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "unknown command"):
		return answer, kube.Final(declined{fmt.Errorf("the checkpointer on %s is of an earlier build\n  run: bootstrap upgrade --keelson", node)})
	case err != nil:
		return answer, unanswered{fmt.Errorf("%s: %w", node, err)}
	case answer.Refusal != "":
		return answer, kube.Final(declined{fmt.Errorf("%s: %s", node, answer.Refusal)})
	}
	return answer, nil
}

func (e *Ejector) convertServer(ctx context.Context, name string) error {
	now, err := e.ask(ctx, name, convert.Look, convert.Order{})
	if err == nil && (now.Phase == "" || now.Phase == convert.Failed) {
		err = e.await(ctx, func(ctx context.Context, s kube.Server) ([]string, error) {
			c, err := survey.Through(s).Objects(ctx)
			if err != nil {
				return nil, err
			}
			var servers []string
			for _, server := range c.Servers {
				if !isConverted(c.Node(server.Name)) {
					servers = append(servers, server.Name)
				}
			}
			c.Answers = survey.Through(s).Reports(ctx, c, servers)
			return append(convertedAndDown(c), unsettled(c, servers)...), nil
		})
	}
	if err != nil {
		return err
	}
	return e.convert(ctx, true, name)
}

// convertedAndDown names the servers that have no checkpointer to answer for them, and whose Nodes are not ready.
func convertedAndDown(c status.Cluster) (waitingFor []string) {
	for _, server := range c.Servers {
		if node := c.Node(server.Name); isConverted(node) && !kube.IsReady(node) {
			waitingFor = append(waitingFor, fmt.Sprintf("%s to be ready (if the machine is gone, interrupt this and run: bootstrap node remove %[1]s)", server.Name))
		}
	}
	return waitingFor
}

// unsettled names what could still change hands on the servers that are Keelson's, as after a boot, and so pause a second one.
func unsettled(c status.Cluster, servers []string) (waitingFor []string) {
	if turn := c.Turns.Among(c.Servers).Holder; turn != nil {
		waitingFor = append(waitingFor, fmt.Sprintf("%s to change hands on %s", turn.Component, turn.Node))
	}
	for _, name := range servers {
		if err := c.Answers[name].Err; err != nil {
			waitingFor = append(waitingFor, fmt.Sprintf("%s to answer (%v)", name, err))
		}
		for _, state := range c.Answers[name].Report.Components {
			holder := state.View().Holder()
			if checkpoint.CarriesAPI(state.Name) && (holder.Role != baton.Parent || holder.Phase != baton.Ready || holder.Revision != state.Ledger.Proven) {
				waitingFor = append(waitingFor, fmt.Sprintf("the DaemonSet %s to serve on %s", state.Name, name))
			}
		}
	}
	return waitingFor
}

// convertWorkers looks again after each batch, since a machine may have joined meanwhile.
func (e *Ejector) convertWorkers(ctx context.Context) error {
	for {
		c, err := e.objects(ctx)
		if err != nil {
			return err
		}
		var names []string
		for _, node := range nodesOf(c, e.record) {
			if !node.Converted && len(node.StaticPods) > 0 {
				return fmt.Errorf("%s has become a server since this began", node.Name)
			} else if !node.Converted && len(names) < batch {
				names = append(names, node.Name)
			}
		}
		if len(names) == 0 {
			return nil
		}
		if err := e.convert(ctx, false, names...); err != nil {
			return err
		}
	}
}

// convert has the nodes begin, and waits for them all.
func (e *Ejector) convert(ctx context.Context, servers bool, names ...string) error {
	c, err := e.objects(ctx)
	for _, name := range names {
		if err == nil {
			_, err = e.ask(ctx, name, convert.Begin, e.order(c, servers))
		}
	}
	for _, name := range names {
		if err == nil {
			err = e.awaitConversion(ctx, name)
		}
	}
	if errors.As(err, &declined{}) && servers && !anyConverted(c) && e.deleteRecord(ctx) == nil {
		return fmt.Errorf("%w\n%w", err, errUntouched)
	}
	return err
}

func (e *Ejector) awaitConversion(ctx context.Context, name string) error {
	var silence error
	err := e.await(ctx, func(ctx context.Context, s kube.Server) ([]string, error) {
		answer, err := tell(ctx, s, name, convert.Look, convert.Order{})
		switch silence = nil; {
		case errors.As(err, &unanswered{}):
			// Its kubelet restarts, and then has no API server to ask whether to let anybody in.
			silence = err
			return []string{name + ", which does not answer while its kubelet and API server restart"}, nil
		case err != nil:
			return nil, err
		case answer.Phase == convert.Failed || answer.Phase == "":
			return nil, kube.Final(declined{fmt.Errorf("%s could not be converted, and has gone back to Keelson: %s\n  on that node, see: journalctl -u %s", name, answer.Detail, convert.Unit)})
		case answer.Phase != convert.Converted:
			fact, _, _ := strings.Cut(answer.Detail, "\n")
			return []string{fmt.Sprintf("%s, which is %s (%s)", name, answer.Phase, fact)}, nil
		}
		return nil, convert.Saying(string(convert.Converted)).Apply(ctx, s.CoreV1().Nodes(), name)
	})
	if err != nil && silence != nil {
		return fmt.Errorf("%w\n  %v\n  on that node, see: journalctl -u %s", err, silence, convert.Unit)
	}
	return err
}

// cleanNodes gives each node the order, and waits until each has taken the annotation from its Node.
func (e *Ejector) cleanNodes(ctx context.Context) error {
	ordered := map[string]bool{}
	return e.await(ctx, func(ctx context.Context, s kube.Server) (waitingFor []string, _ error) {
		nodes, err := s.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, node := range nodes.Items {
			said := node.Annotations[convert.Annotation]
			if said == string(convert.Converted) && !ordered[node.Name] {
				// A node that is off holds up no other.
				if !kube.IsReady(&node) {
					said = "not ready; if the machine is gone, delete its Node"
				} else if _, err := tell(ctx, s, node.Name, convert.Remove, convert.Order{}); errors.As(err, &declined{}) {
					return nil, err
				} else if ordered[node.Name] = err == nil; err != nil {
					said = err.Error()
				}
			}
			if said != "" {
				waitingFor = append(waitingFor, fmt.Sprintf("%s (%s)", node.Name, said))
			}
		}
		return waitingFor, nil
	})
}

// tidyNodes takes Keelson's annotations from the Nodes, and gives a master with the old label the one that kubeadm looks for.
func tidyNodes(ctx context.Context, s kube.Server) error {
	nodes, err := s.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	for _, node := range nodes.Items {
		annotations, labels := map[string]*string{}, map[string]*string{}
		for key := range node.Annotations {
			if strings.HasPrefix(key, "keelson.dev/") {
				annotations[key] = nil
			}
		}
		if _, has := node.Labels[roster.ControlPlane.Label()]; !has && slices.Contains(roster.RolesOf(&node), roster.ControlPlane) {
			labels[roster.ControlPlane.Label()] = new("")
		}
		if err == nil && len(annotations)+len(labels) > 0 {
			err = unlessGone(convert.NodePatch{Annotations: annotations, Labels: labels}.Apply(ctx, s.CoreV1().Nodes(), node.Name))
		}
	}
	return err
}
