package nodeops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/wake"
)

// Drain plans to cordon a node and evict its pods. The control plane runs in DaemonSets, and so goes on.
func (o *Operator) Drain(ctx context.Context, name string) (*Plan, error) {
	c, err := o.findNode(ctx, "drain", name)
	if err != nil {
		return nil, err
	}
	p := &Plan{Outcome: name + " is drained."}
	lost, err := o.addDrain(ctx, p, name, true)
	if lost != "" {
		p.Question = "Drain " + name + "?" + lost
	}
	if refusal := canStop(c, name); refusal != nil {
		p.note("%s is not safe to stop: %s", name, reasonOf(refusal))
	}
	return p, err
}

// Uncordon plans to let a node have new pods again.
func (o *Operator) Uncordon(ctx context.Context, name string) (*Plan, error) {
	if _, err := o.findNode(ctx, "uncordon", name); err != nil {
		return nil, err
	}
	p := &Plan{Outcome: name + " is schedulable."}
	p.add("uncordon "+name, func(ctx context.Context) error { return o.patchNode(ctx, name, `{"spec":{"unschedulable":null}}`) })
	return p, nil
}

// addDrain adds a drain's steps, and returns a sentence about what they would destroy, if anything.
// With toEnd, they wait for the evicted pods to end, and not only for their budgets.
func (o *Operator) addDrain(ctx context.Context, p *Plan, name string, toEnd bool) (lost string, _ error) {
	pods, err := o.workloads(ctx, name)
	if err != nil {
		return "", err
	}
	p.cordons = true
	p.add("cordon "+name, func(ctx context.Context) error { return o.patchNode(ctx, name, `{"spec":{"unschedulable":true}}`) })
	p.add(fmt.Sprintf("evict the pods of %s (%d now), within their disruption budgets", name, len(pods)), func(ctx context.Context) error {
		if err := o.evictAll(ctx, p, name, toEnd); err != nil {
			return staysCordoned(err, name)
		}
		return nil
	})
	return losses(pods), nil
}

func staysCordoned(err error, name string) error {
	return fmt.Errorf("%w\n%[2]s stays cordoned; to undo that: bootstrap node uncordon %[2]s", err, name)
}

func losses(pods []corev1.Pod) (text string) {
	var bare, scratch []string
	for _, pod := range pods {
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil:
		case metav1.GetControllerOf(&pod) == nil:
			bare = append(bare, nameOf(pod))
		case slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
			scratch = append(scratch, nameOf(pod))
		}
	}
	if len(bare) > 0 {
		text += " No controller will replace " + strings.Join(bare, ", ") + "."
	}
	if len(scratch) > 0 {
		text += " The emptyDir data of " + strings.Join(scratch, ", ") + " will be lost."
	}
	return text
}

func nameOf(pod corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// drainer does not object to any loss, since the plan's question has named them.
func drainer(ctx context.Context, server kube.Server) *drain.Helper {
	return &drain.Helper{
		Ctx: ctx, Client: server, Force: true, DeleteEmptyDirData: true, IgnoreAllDaemonSets: true, GracePeriodSeconds: -1,
		Out: io.Discard, ErrOut: io.Discard,
	}
}

// workloads returns the pods that a drain evicts: all but DaemonSets' and static ones.
func (o *Operator) workloads(ctx context.Context, name string) (pods []corev1.Pod, err error) {
	err = o.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		list, errs := drainer(ctx, server).GetPodsForDeletion(name)
		if len(errs) == 0 {
			pods = list.Pods()
		}
		return errors.Join(errs...)
	})
	return pods, err
}

// evictAll has its own loop, because the library's ends at the first broken connection.
// It keeps to the pods that it found first: one that tolerates the cordon comes back for ever.
func (o *Operator) evictAll(ctx context.Context, p *Plan, name string, toEnd bool) error {
	pods, err := o.workloads(ctx, name)
	waitingFor := "the API"
	for err == nil && len(pods) > 0 {
		var blocked string
		var node *corev1.Node
		var remaining []corev1.Pod
		if blocked, err = o.evict(ctx, pods); err == nil {
			remaining, err = o.workloads(ctx, name)
		}
		if err == nil {
			node, err = o.node(ctx, name)
		}
		if err != nil {
			break
		}
		pods = slices.DeleteFunc(remaining, func(now corev1.Pod) bool {
			return !slices.ContainsFunc(pods, func(before corev1.Pod) bool { return before.UID == now.UID })
		})
		switch {
		case len(pods) == 0, !toEnd && (blocked == "" || !kube.IsReady(node)):
			return nil
		case blocked != "":
			waitingFor = blocked
		case !kube.IsReady(node):
			p.note("%s is not ready, so its evicted pods stay Terminating until it is back or removed", name)
			return nil
		default:
			waitingFor = fmt.Sprintf("pod %s to end (%d left)", nameOf(pods[0]), len(pods))
		}
		o.progress.Detail("waiting for " + waitingFor)
		if !wake.Pause(ctx, o.pace) {
			err = ctx.Err()
		}
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("gave up waiting for " + waitingFor)
	}
	return err
}

// evict tries each pod once, and says what holds back the first that has to wait.
func (o *Operator) evict(ctx context.Context, pods []corev1.Pod) (blocked string, _ error) {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		err := o.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
			err := drainer(ctx, server).EvictPod(pod, policyv1.SchemeGroupVersion)
			cause, isBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
			switch {
			case isBudget && blocked == "":
				blocked = fmt.Sprintf("the disruption budget of pod %s: %s", nameOf(pod), cause.Message)
			case isBudget, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			default:
				return err
			}
			return nil
		})
		if err != nil {
			return "", fmt.Errorf("evict pod %s: %w", nameOf(pod), err)
		}
	}
	return blocked, nil
}

func (o *Operator) node(ctx context.Context, name string) (node *corev1.Node, err error) {
	err = o.api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		node, err = server.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return err
	})
	return node, err
}
