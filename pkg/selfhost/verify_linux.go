package selfhost

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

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

// verifyJoined does not expect a ready Node where the user has yet to bring a network.
func (o *operation) verifyJoined(ctx context.Context, info admission.Info) error {
	if err := o.verifyNode(ctx, nil); err != nil {
		return err
	}
	if o.node.IsServer() {
		o.result.Kubeconfig = layout.AdminKubeconfig
	}
	return o.awaitStanding(ctx, func(s standing) (string, error) {
		if kube.IsReady(s.node) || info.Provider == string(config.NoNetwork) {
			return "", nil
		}
		waitingFor := "the Node to be ready"
		for _, condition := range s.node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				waitingFor += ": " + condition.Message
			}
		}
		return waitingFor, nil
	})
}

// ownProblems leaves out other nodes' etcd members, which may be down or joining too.
func (o *operation) ownProblems(ctx context.Context) ([]status.Problem, error) {
	report, err := inspect.Node{}.Report(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(status.OfNode(report).Problems, func(p status.Problem) bool { return p.Node != o.node.Name }), nil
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
			return matches(&pod) && kube.PodIsReady(&pod)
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
