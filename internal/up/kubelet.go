package up

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/nodeops"
	"keelson.dev/keelson/internal/onhost"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/status"
)

// drainedAnnotation marks a Node that this command has cordoned, so that a later run uncordons it and no other.
const drainedAnnotation = "keelson.dev/drained-for-kubelet-v1"

func (r *Run) installKubelet(ctx context.Context, h *host, line *progress.Line) error {
	_, err := r.giveKubelet(ctx, h, line, false)
	return err
}

func (r *Run) giveKubelet(ctx context.Context, h *host, line *progress.Line, running bool) (version string, _ error) {
	program, err := h.stage(ctx, line, r.Supplies.kubelets[h.machine.Architecture])
	if err != nil {
		return "", err
	}
	answer, err := r.order(ctx, h, line, onhost.Order{Kubelet: &onhost.Kubelet{Program: program, Running: running}})
	return answer.Kubelet, err
}

func (r *Run) replaceKubelet(ctx context.Context, h *host, line *progress.Line) error {
	if err := r.patchNode(ctx, line, h.Name, func(cordoned, _ bool) string {
		if cordoned {
			return ""
		}
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}},"spec":{"unschedulable":true}}`, drainedAnnotation)
	}); err != nil {
		return err
	}
	var version string
	err := r.operate(ctx, line, h.Name, (*nodeops.Operator).Drain)
	if err == nil {
		version, err = r.giveKubelet(ctx, h, line, true)
	}
	if err == nil {
		err = r.uncordon(ctx, h, line, version)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s stays cordoned until the next run", err, h.Name)
	}
	line.Conclude("runs kubelet " + version)
	return nil
}

// uncordon first waits until the node is well, with a kubelet of that version unless it is empty.
func (r *Run) uncordon(ctx context.Context, h *host, line *progress.Line, version string) error {
	if err := r.await(ctx, line, func(c status.Cluster) (problems []status.Problem) {
		switch node := c.Node(h.Name); {
		case r.isUnready(c, h.Name):
			return []status.Problem{{Message: "its Node is not ready"}}
		case version != "" && node.Status.NodeInfo.KubeletVersion != version:
			return []status.Problem{{Message: "its Node still shows kubelet " + node.Status.NodeInfo.KubeletVersion}}
		case c.Answers[h.Name].Err != nil:
			return []status.Problem{{Message: "it does not answer: " + c.Answers[h.Name].Err.Error()}}
		}
		for _, problem := range status.Of(c).Problems {
			// That the only node is cordoned is a problem too, of no component.
			if problem.Node == h.Name && problem.Component != "" {
				problems = append(problems, problem)
			}
		}
		return problems
	}); err != nil {
		return err
	}
	return r.patchNode(ctx, line, h.Name, func(_, marked bool) string {
		if !marked {
			return ""
		}
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:null}},"spec":{"unschedulable":null}}`, drainedAnnotation)
	})
}

// patchNode makes the patch that a Node's state calls for, if any.
func (r *Run) patchNode(ctx context.Context, line *progress.Line, name string, patchFor func(cordoned, marked bool) string) error {
	return r.cluster.do(ctx, line, func(ctx context.Context, server kube.Server) error {
		node, err := server.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if patch := patchFor(node.Spec.Unschedulable, node.Annotations[drainedAnnotation] != ""); patch != "" {
			_, err = server.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		}
		return err
	})
}
