package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

const podRangeIsFixed = "a node's share of that range is fixed when it registers"

// Impossible returns those of a Plan's refusals that no other change to the cluster could lift.
func Impossible(running Running, wanted *config.Cluster) []string {
	if running.Lost != nil {
		return nil
	}
	return refuseSettings(running.Cluster, wanted)
}

// refuseSettings returns a reason for each setting that differs and that a running cluster cannot follow.
func refuseSettings(running, wanted *config.Cluster) []string {
	var refusals []string
	for _, row := range []struct {
		field    string
		from, to any
		why      string
	}{
		{"kubernetesVersion", running.KubernetesVersion, wanted.KubernetesVersion,
			"the components must move in order; leave it out, and run: bootstrap upgrade --to " + wanted.KubernetesVersion},
		{"name", running.Name, wanted.Name, "kubeconfigs and the controller manager know the cluster by its name"},
		{"cloudProvider", running.CloudProvider, wanted.CloudProvider, "a node is tied to its provider when it registers"},
		{"network.serviceCIDRs", running.Network.ServiceCIDRs, wanted.Network.ServiceCIDRs, "every Service, the API's certificate and every pod's resolver have addresses from that range"},
		{"network.podCIDRs", running.Network.PodCIDRs, wanted.Network.PodCIDRs, podRangeIsFixed},
		{"network.provider", running.Network.Provider, wanted.Network.Provider, "running pods would lose their network"},
		{"network.interface", running.Network.Interface, wanted.Network.Interface, "each node's address is in its certificates and in etcd's member list"},
	} {
		if from, to := shown(row.from), shown(row.to); from != to {
			refusals = append(refusals, fmt.Sprintf("%s cannot change from %s to %s: %s", row.field, from, to, row.why))
		}
	}
	if running.Etcd.Placement == config.External && wanted.Etcd.Placement != config.External {
		refusals = append(refusals, fmt.Sprintf("etcd.placement cannot change from external to %s: the cluster's data would not move with it", wanted.Etcd.Placement))
	}
	return refusals
}

// refuseBeyond keeps from a cluster of an earlier build the settings that its programs could not even read.
func refuseBeyond(cluster admission.Info, wanted *config.Cluster) []string {
	var refusals []string
	for _, row := range []struct {
		level   int
		used    bool
		setting string
	}{
		{1, wanted.Etcd.Placement == config.Dedicated, "etcd.placement: dedicated"},
		{1, wanted.Etcd.Events, "etcd.events"},
		{1, wanted.Etcd.Endpoint != "", "etcd.endpoint"},
		{1, !wanted.API.LocalProxy, "api.localProxy: false"},
		{1, wanted.API.DNS != nil, "api.dns"},
		{1, wanted.Addons.ClusterAutoscaler != config.ClusterAutoscaler{}, "addons.clusterAutoscaler"},
		{1, wanted.Scaling.ReuseNames, "scaling.reuseNames"},
		{2, wanted.Snapshots != nil, "snapshots"},
		{3, wanted.Images.Credentials != nil, "images.credentials"},
		{3, wanted.Images.CA != "", "images.ca"},
		{3, wanted.HTTPProxy != nil, "httpProxy"},
	} {
		if row.used && cluster.Level < row.level {
			refusals = append(refusals, fmt.Sprintf("%s needs a later Keelson on the nodes than their %s", row.setting, cluster.Keelson))
		}
	}
	return refusals
}

// refusePodRange goes by the controller manager, for a cluster that has lost its configuration.
// Its pods speak for it if the DaemonSet is gone too.
func refusePodRange(cluster status.Cluster, wanted *config.Cluster) []string {
	var containers []corev1.Container
	for _, set := range cluster.DaemonSets {
		containers = append(containers, set.Spec.Template.Spec.Containers...)
	}
	for _, pod := range cluster.Pods {
		containers = append(containers, pod.Spec.Containers...)
	}
	for _, container := range containers {
		for _, arg := range slices.Backward(container.Args) {
			ranges, found := strings.CutPrefix(arg, "--cluster-cidr=")
			if !found || container.Name != config.ComponentControllerManager {
				continue
			}
			if from, to := shown(strings.Split(ranges, ",")), shown(wanted.Network.PodCIDRs); from != to {
				return []string{fmt.Sprintf("network.podCIDRs cannot change from %s to %s: %s", from, to, podRangeIsFixed)}
			}
			return nil
		}
	}
	return nil
}

// nodeNotes names the changes to nodes that apply stores and does not carry out.
func nodeNotes(running, wanted *config.Cluster) []string {
	var notes []string
	for _, node := range wanted.Nodes {
		was, _ := running.Node(node.Name)
		note := func(field string, differs bool, actor string) {
			if differs {
				notes = append(notes, fmt.Sprintf("node %s: its new %s is only stored, and the machine stays as it is; %s", node.Name, field, actor))
			}
		}
		const join = "a machine reads it when it joins"
		address := "IP"
		if node.Address.IsValid() {
			address = node.Address.String()
		}
		move := join + ", and one that has joined moves if you run on it: bootstrap node readdress --address " + address
		note("address", was.Address != node.Address, move)
		note("interface", was.Interface != node.Interface, move)
		moved := running.Etcd.Placement != wanted.Etcd.Placement && slices.Contains([]config.Role{was.Role, node.Role}, config.RoleEtcd) &&
			slices.Contains([]config.Role{was.Role, node.Role}, config.RoleWorker)
		note("role", was.Role != "" && was.Role != node.Role && !moved, "change it with bootstrap node promote or demote")
		if was.Zone != node.Zone && was.Zone != "" {
			notes = append(notes, fmt.Sprintf("node %s: a kubelet that joined with a zone puts that label back when it restarts; "+
				"to make the new one last, run on the node: bootstrap join MASTER --zone %s", node.Name, cmp.Or(node.Zone, "ZONE")))
		}
	}
	return notes
}

// etcdNotes speaks whenever the files are named, since the stored configuration cannot tell whether they are new.
func etcdNotes(wanted *config.Cluster) []string {
	if external := wanted.Etcd.External; external == nil || external.CA == "" {
		return nil
	}
	return []string{"apply does not read etcd.external's ca, certificate and key; only bootstrap render and start do, so new ones must be put on each master by hand"}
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
