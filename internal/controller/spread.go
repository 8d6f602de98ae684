package controller

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/internal/zones"
)

// spreadPace is also how long a node must have been open before a replica is moved for its sake.
const spreadPace = 10 * time.Second

// spreader moves a replica of CoreDNS when all have ended up together, as on a cluster's first node.
// The scheduler spreads only new pods.
type spreader struct {
	pods  corev1client.PodInterface
	nodes cache.Store
	// seen describes the open nodes of the last pass, and settled those for which there is no more to do.
	seen, settled string
}

func (s *spreader) run(ctx context.Context) {
	trouble := complaint{what: "cannot spread CoreDNS"}
	for wake.Pause(ctx, spreadPace) {
		trouble.about(ctx, s.pass(ctx))
	}
}

// pass acts once for each set of nodes, so that a scheduler which disagrees is not fought.
func (s *spreader) pass(ctx context.Context) error {
	nodes := slices.DeleteFunc(cached[*corev1.Node](s.nodes), func(n *corev1.Node) bool { return !kube.IsReady(n) || n.Spec.Unschedulable })
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	var described []byte
	for _, node := range nodes {
		described = fmt.Append(described, placeOf(node), len(node.Spec.Taints))
	}
	last := s.seen
	if s.seen = string(described); s.seen != last || s.seen == s.settled {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, err := s.pods.List(ctx, metav1.ListOptions{LabelSelector: component.Label + "=kube-dns"})
	if err != nil {
		return err
	}
	var replicas, open []zones.Place
	for _, pod := range pods.Items {
		i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return n.Name == pod.Spec.NodeName })
		if i < 0 || !serves(&pod) {
			return nil // one is moving already, and the others are all that there is
		}
		replicas = append(replicas, placeOf(nodes[i]))
	}
	for _, node := range nodes {
		if len(pods.Items) > 0 && admits(node, &pods.Items[0]) {
			open = append(open, placeOf(node))
		}
	}
	if i := zones.Crowded(replicas, open); i >= 0 {
		pod := pods.Items[i]
		slog.Info("spreading CoreDNS", "evicting", pod.Name, "from", pod.Spec.NodeName)
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}}
		if err := s.pods.EvictV1(ctx, eviction); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	s.settled = s.seen
	return nil
}

func placeOf(node *corev1.Node) zones.Place {
	return zones.Place{Node: node.Name, Zone: node.Labels[corev1.LabelTopologyZone]}
}

func serves(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.DeletionTimestamp == nil && owner != nil && owner.Kind == "ReplicaSet" && kube.PodIsReady(pod)
}

func admits(node *corev1.Node, pod *corev1.Pod) bool {
	for key, value := range pod.Spec.NodeSelector {
		if node.Labels[key] != value {
			return false
		}
	}
	return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Logger{}, &taint, false) })
	})
}
