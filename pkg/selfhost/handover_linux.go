package selfhost

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/pkg/render"
)

// handOver only watches: it is the checkpointer that grants the batons, as it will ever after.
func (o *operation) handOver(ctx context.Context) error { return o.handOverSome(ctx, o.components()) }

func (o *operation) handOverSome(ctx context.Context, names []component.Name) error {
	retired := o.retryFailedParents(ctx, names)
	var served []component.Name
	err := o.await(ctx, 2*boardPace, func() (waitingFor string, _ error) {
		for _, name := range names {
			b := board.Of(root, name)
			view, note := b.View(), b.Note()
			if err := hopeOf(name, view, note); err != nil && !slices.Contains(retired, note.PodUID) {
				return "", err
			}
			switch holder := view.Holder(); {
			case holder.Role != baton.Parent || holder.Phase != baton.Ready || holder.Revision == "" || holder.Revision != view.Ledger.Proven:
				waitingFor = cmp.Or(waitingFor, fmt.Sprintf("%s: %s", name, cmp.Or(note.WaitingFor, "its DaemonSet's pod")))
			case !slices.Contains(served, name):
				served = append(served, name)
				o.progress.Note(fmt.Sprintf("%s is served by its DaemonSet, at revision %s", name, holder.Revision))
			}
		}
		return waitingFor, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w%s%s", err, o.problems(ctx), o.evidence(ctx, names))
	}
	return err
}

// hopeOf returns why a component's hand-off cannot succeed, or nil while it still can.
func hopeOf(name component.Name, view baton.View, note baton.Note) error {
	if note.Obstacle != "" {
		return fmt.Errorf("the revision of pod %s %s", note.Pod, note.Obstacle)
	}
	if failure := view.Ledger.Failure; view.Ledger.Bars(note.PodUID, note.Revision) {
		return fmt.Errorf("%s in pod %s %s%s", name, note.Pod, failure.Reason, quoted(failure.Log))
	}
	if view.Holder().Phase == baton.Ready {
		return nil
	}
	return hopeOfTemporary(name, view)
}

// retryFailedParents deletes the parents that failed in an earlier run, since only a new pod gets another attempt.
// It returns their UIDs.
func (o *operation) retryFailedParents(ctx context.Context, names []component.Name) []string {
	var retired []string
	for _, name := range names {
		b := board.Of(root, name)
		if note := b.Note(); !handedOver(name) && note.Pod != "" && hopeOf(name, b.View(), note) != nil {
			retired = append(retired, note.PodUID)
			// If this fails, it is because the DaemonSet has already replaced the pod.
			_ = o.client.CoreV1().Pods(component.Namespace).Delete(ctx, note.Pod, metav1.DeleteOptions{})
		}
	}
	return retired
}

// problems returns what status has to say, after a wait has run out.
func (o *operation) problems(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	var problems []status.Problem
	if !o.node.IsServer() {
		problems, _ = o.ownProblems(ctx)
	} else if config, err := kube.Config(layout.AdminKubeconfig); err == nil {
		if surveyor, err := survey.New(config); err == nil {
			problems = surveyor.Status(ctx).Problems
		}
	}
	var text strings.Builder
	for _, problem := range problems {
		text.WriteString("\n  " + problem.String())
	}
	return text.String()
}

// ownProblems leaves out other nodes' etcd members, which may be down or joining too.
func (o *operation) ownProblems(ctx context.Context) ([]status.Problem, error) {
	report, err := inspect.Node{}.Report(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(status.OfNode(report).Problems, func(p status.Problem) bool { return p.Node != o.node.Name }), nil
}

func (s *starter) verify(ctx context.Context) error {
	if err := s.awaitEvents(ctx, s.shape(ctx)); err != nil {
		return err
	}
	if err := s.verifyNode(ctx, s.RequiredPods); err != nil || s.assets.Config.Server() != "" {
		return err
	}
	return render.SetServer(s.AssetDir, "https://"+netip.AddrPortFrom(s.node.Address, layout.APIPort).String())
}

// verifyNode holds the node to the same standard as `bootstrap status`, reboot safety included.
func (o *operation) verifyNode(ctx context.Context, required []PodPrefix) error {
	// An earlier run may have been killed between a rename and its fsync, which no later look at the file reveals.
	for _, dir := range []string{layout.Kubernetes, layout.Lib, layout.KubeletDir} {
		if err := host.SyncFilesystem(dir); err != nil {
			return err
		}
	}
	return o.await(ctx, apiPace/2, func() (string, error) {
		if waitingFor := o.unreadyPod(ctx, required); waitingFor != "" {
			return waitingFor, nil
		}
		problems, err := o.ownProblems(ctx)
		if len(problems) > 0 {
			return problems[0].String(), nil
		}
		return "", err
	})
}

// unreadyPod names a parent that the API does not yet show as ready, or a required pod that is not.
func (o *operation) unreadyPod(ctx context.Context, requiredPods []PodPrefix) string {
	// A kubelet's credentials may list only its own pods.
	namespace, selection := component.Namespace, metav1.ListOptions{FieldSelector: "spec.nodeName=" + o.node.Name}
	if len(requiredPods) > 0 {
		namespace, selection = metav1.NamespaceAll, metav1.ListOptions{}
	}
	pods, err := o.client.CoreV1().Pods(namespace).List(ctx, selection)
	if err != nil {
		return "the API: " + err.Error()
	}
	anyReady := func(matches func(*corev1.Pod) bool) bool {
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return matches(&pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
		})
	}
	for _, name := range o.components() {
		if !anyReady(func(pod *corev1.Pod) bool {
			of, isParent := checkpoint.ComponentOf(pod)
			return isParent && of == name && pod.Spec.NodeName == o.node.Name
		}) {
			return fmt.Sprintf("the kubelet to report %s ready", name)
		}
	}
	for _, required := range requiredPods {
		if !anyReady(func(pod *corev1.Pod) bool { return pod.Namespace == required.Namespace && required.matches(pod.Name) }) {
			return fmt.Sprintf("the required pod %s/%s to be ready", required.Namespace, required.Prefix)
		}
	}
	return ""
}

// matches also knows bootkube's name for the checkpointer, which its default list of required pods has.
func (p PodPrefix) matches(pod string) bool {
	return strings.HasPrefix(pod, p.Prefix) || p.Prefix == "pod-checkpointer" && strings.HasPrefix(pod, string(component.Checkpointer))
}
