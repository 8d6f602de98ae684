package nodeops

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/status"
)

// wipeWait bounds the wait for a wipe that a removal can do without.
const wipeWait = 45 * time.Second

// Remove plans to take a machine out of the cluster, living or dead, and to free its name.
func (o *Operator) Remove(ctx context.Context, name string) (*Plan, error) {
	c, err := o.find(ctx, "remove", name)
	if err == nil {
		err = o.canLeave(ctx, c, "remove", name)
	}
	if err != nil {
		return nil, err
	}
	p := &Plan{Outcome: name + " is removed, and its name is free."}
	o.noteOwnServer(p, c, name)
	lives, staying := answers(c, name), c.Node(name) != nil && !c.IsRemoved(name)
	var lost string
	if staying && (lives || kube.IsReady(c.Node(name))) {
		if lost, err = o.addDrain(ctx, p, name, lives); err != nil {
			return nil, err
		}
	}
	switch {
	case lives && staying && hasRole(c, name) && foresee(c, name, nil) == nil:
		// Without its Node, the machine could not be asked whether the keys are gone.
		o.addDemotion(p, c, name)
		p.add("wait until "+name+" has wiped its keys", func(ctx context.Context) error {
			limited, cancel := context.WithTimeout(ctx, wipeWait)
			defer cancel()
			if err := o.awaitWipe(limited, p, name, true); err != nil {
				p.note("%s may still have the cluster's keys: %v", name, err)
			}
			return ctx.Err()
		})
	case hasRole(c, name):
		p.note("%s may still have the cluster's keys on its disk", name)
	}
	if lives {
		p.Question = fmt.Sprintf("Drain %s and remove it from the cluster?%s", name, lost)
		p.note("to make the machine blank, run on it: bootstrap reset")
	} else {
		p.Question = fmt.Sprintf("%s does not answer. Remove it from the cluster, and take its pods for dead?%s", name, lost)
		p.note("if the machine comes back, run on it: bootstrap reset")
	}
	p.add("have the controller remove "+name, func(ctx context.Context) error {
		if err := o.recheck(ctx, p, "remove", name); err != nil {
			return err
		}
		if err := o.markRemoved(ctx, name); err != nil {
			return err
		}
		if err := o.await(ctx, name, func(c status.Cluster) *status.Problem { return stillKnown(p, c, name) }); err != nil {
			return fmt.Errorf("%w\nthe request stands, so the removal goes on", err)
		}
		return o.deletePods(ctx, name)
	})
	return p, nil
}

func stillKnown(p *Plan, c status.Cluster, name string) *status.Problem {
	// A record without the mark is that of a machine that has already joined under the freed name.
	if !c.IsRemoved(name) && hasRecord(c, name) {
		return nil
	}
	if problem := stillServer(p, c, name); problem != nil || !knows(c, name) {
		return problem
	}
	if !c.IsRemoved(name) {
		return &status.Problem{Node: name, Message: "its kubelet has registered again; reset the machine first", Remedy: "bootstrap node remove " + name}
	}
	return pending(c, name, "the controller has yet to delete its Node and its record")
}

// markRemoved annotates the node's record, and makes an empty one for a node that has none.
func (o *Operator) markRemoved(ctx context.Context, name string) error {
	return o.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		records := server.CoreV1().ConfigMaps(admission.RecordNamespace)
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, admission.RemoveAnnotation)
		_, err := records.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			mark := metav1.ObjectMeta{Name: name, Annotations: map[string]string{admission.RemoveAnnotation: "true"}}
			_, err = records.Create(ctx, &corev1.ConfigMap{ObjectMeta: mark}, metav1.CreateOptions{})
		}
		return err
	})
}

// deletePods does at once what Kubernetes does within a minute, or a machine that took the name meanwhile would inherit the pods.
func (o *Operator) deletePods(ctx context.Context, name string) error {
	return o.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		pods, err := server.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String()})
		if err != nil {
			return err
		}
		if _, err := server.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		for _, pod := range pods.Items {
			options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
			if err := server.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	})
}
