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
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/pkg/render"
)

// handOver only watches: it is the checkpointer that grants the batons, as it will ever after.
func (s *starter) handOver(ctx context.Context) error {
	retired := s.retryFailedParents(ctx)
	var served []component.Name
	err := s.await(ctx, 2*boardPace, func() (waitingFor string, _ error) {
		for _, name := range s.components() {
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
				s.Progress.Note(fmt.Sprintf("%s is served by its DaemonSet, at revision %s", name, holder.Revision))
			}
		}
		return waitingFor, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w%s%s", err, s.problems(ctx), s.evidence(ctx, s.components()))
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
	for _, c := range view.Contenders {
		if c.Alive && c.Role == baton.Temporary && c.Strikes >= hopeless && c.Last.Failed && view.Holder().Phase != baton.Ready {
			return fmt.Errorf("the temporary %s %s%s", name, c.Last.Reason, quoted(c.Last.Log))
		}
	}
	return nil
}

// retryFailedParents deletes the parents that failed in an earlier run, since only a new pod gets another attempt.
// It returns their UIDs.
func (s *starter) retryFailedParents(ctx context.Context) []string {
	var retired []string
	for _, name := range s.components() {
		b := board.Of(root, name)
		if note := b.Note(); !handedOver(name) && note.Pod != "" && hopeOf(name, b.View(), note) != nil {
			retired = append(retired, note.PodUID)
			// If this fails, it is because the DaemonSet has already replaced the pod.
			_ = s.client.CoreV1().Pods(component.Namespace).Delete(ctx, note.Pod, metav1.DeleteOptions{})
		}
	}
	return retired
}

// problems returns what status has to say, after a wait has run out.
func (s *starter) problems(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	surveyor, err := survey.New(s.config)
	if err != nil {
		return ""
	}
	var text strings.Builder
	for _, problem := range surveyor.Status(ctx).Problems {
		text.WriteString("\n  " + problem.String())
	}
	return text.String()
}

// verify holds the node to the same standard as `bootstrap status`, reboot safety included.
func (s *starter) verify(ctx context.Context) error {
	// An earlier run may have been killed between a rename and its fsync, which no later look at the file reveals.
	for _, dir := range []string{layout.Kubernetes, layout.Lib, layout.KubeletDir} {
		if err := host.SyncFilesystem(dir); err != nil {
			return err
		}
	}
	err := s.await(ctx, apiPace/2, func() (string, error) {
		if waitingFor := s.unreadyPod(ctx); waitingFor != "" {
			return waitingFor, nil
		}
		report, err := inspect.Node{}.Report(ctx)
		if problems := status.OfNode(report).Problems; err == nil && len(problems) > 0 {
			return problems[0].String(), nil
		}
		return "", err
	})
	if err != nil || s.assets.Config.Server() != "" {
		return err
	}
	return render.SetServer(s.AssetDir, "https://"+netip.AddrPortFrom(s.node.Address, layout.APIPort).String())
}

// unreadyPod names a parent that the API does not yet show as ready, or a required pod that is not.
func (s *starter) unreadyPod(ctx context.Context) string {
	namespace := component.Namespace
	if len(s.RequiredPods) > 0 {
		namespace = metav1.NamespaceAll
	}
	pods, err := s.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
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
	for _, name := range s.components() {
		if !anyReady(func(pod *corev1.Pod) bool {
			of, isParent := checkpoint.ComponentOf(pod)
			return isParent && of == name && pod.Spec.NodeName == s.node.Name
		}) {
			return fmt.Sprintf("the kubelet to report %s ready", name)
		}
	}
	for _, required := range s.RequiredPods {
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
