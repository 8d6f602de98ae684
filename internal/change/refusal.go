package change

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/pkg/config"
)

// refuseSettings returns a reason for each setting that differs and that a running cluster cannot follow.
func refuseSettings(running, wanted *config.Cluster) []string {
	const names = "the API servers' certificates would need new names, which this release does not issue"
	var refusals []string
	for _, row := range []struct {
		field    string
		from, to any
		why      string
	}{
		{"kubernetesVersion", running.KubernetesVersion, wanted.KubernetesVersion,
			"the components must move in order; use: bootstrap upgrade --to " + wanted.KubernetesVersion},
		{"name", running.Name, wanted.Name, "kubeconfigs and the controller manager know the cluster by its name"},
		{"cloudProvider", running.CloudProvider, wanted.CloudProvider, "a node is tied to its provider when it registers"},
		{"network.serviceCIDRs", running.Network.ServiceCIDRs, wanted.Network.ServiceCIDRs, "every Service, the API's certificate and every pod's resolver have addresses from that range"},
		{"network.podCIDRs", running.Network.PodCIDRs, wanted.Network.PodCIDRs, "a node's share of that range is fixed when it registers"},
		{"network.provider", running.Network.Provider, wanted.Network.Provider, "running pods would lose their network"},
		{"network.interface", running.Network.Interface, wanted.Network.Interface, "each node's address is in its certificates and in etcd's member list"},
		{"etcd.placement", running.Etcd.Placement, wanted.Etcd.Placement, "the cluster's data would not move with it"},
		{"api.endpoint", running.API.Endpoint, wanted.API.Endpoint, names},
		{"api.altNames", slices.Sorted(slices.Values(running.API.AltNames)), slices.Sorted(slices.Values(wanted.API.AltNames)), names},
	} {
		if from, to := shown(row.from), shown(row.to); from != to {
			refusals = append(refusals, fmt.Sprintf("%s cannot change from %s to %s: %s", row.field, from, to, row.why))
		}
	}
	return refusals
}

func shown(value any) string {
	if text := fmt.Sprint(value); text != "" && text != "[]" {
		return text
	}
	return "nothing"
}

// refuseRevision asks now what each node's checkpointer would ask later. before may be nil.
func refuseRevision(wanted, before *unstructured.Unstructured) error {
	name := component.Name(wanted.GetName())
	if wanted.GetKind() != "DaemonSet" || wanted.GetNamespace() != component.Namespace || !name.OnBootPath() {
		return nil
	}
	var pods [2]*corev1.Pod
	for i, object := range []*unstructured.Unstructured{wanted, before} {
		if object == nil {
			continue
		}
		var daemonSet appsv1.DaemonSet
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &daemonSet); err != nil {
			return err
		}
		pods[i] = checkpoint.TemplatePod(&daemonSet)
	}
	return checkpoint.Refuse(name, pods[0], pods[1])
}
