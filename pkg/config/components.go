package config

import (
	"slices"
	"strings"

	"keelson.dev/keelson/internal/version"
)

// The components: the keys of Cluster.Components, and the names of their DaemonSets or Deployment.
const (
	ComponentEtcd              = "etcd"
	ComponentEventsEtcd        = "etcd-events"
	ComponentAPIServer         = "kube-apiserver"
	ComponentControllerManager = "kube-controller-manager"
	ComponentScheduler         = "kube-scheduler"
	ComponentCheckpointer      = "checkpointer"
	ComponentProxy             = "keelson-proxy"
	ComponentKubeProxy         = "kube-proxy"
	ComponentFlannel           = "kube-flannel"
	ComponentCoreDNS           = "coredns"
	ComponentController        = "keelson-controller"
)

// ComponentNames returns every component's name.
func ComponentNames() []string {
	return []string{
		ComponentEtcd, ComponentAPIServer, ComponentControllerManager, ComponentScheduler, ComponentCheckpointer,
		ComponentProxy, ComponentKubeProxy, ComponentFlannel, ComponentCoreDNS, ComponentController, ComponentEventsEtcd, ComponentAutoscaler,
	}
}

// The versions that a configuration gets when it names none.
const (
	DefaultKubernetesVersion = "v1.37.2"
	DefaultEtcdVersion       = "3.7.0-0"
	DefaultFlannelVersion    = "v0.28.11"
)

// The minor versions of Kubernetes 1 that this release runs, and that of the etcd 3 which it embeds.
const (
	oldestMinor       = 34
	newestMinor       = 37
	embeddedEtcdMinor = 7
)

// coreDNSVersions pairs CoreDNS with Kubernetes' minor version, as kubeadm does.
var coreDNSVersions = map[int]string{34: "v1.12.1", 35: "v1.13.1", 36: "v1.14.2", 37: "v1.14.6"}

func followsKubernetes(component string) bool {
	return slices.Contains([]string{ComponentAPIServer, ComponentControllerManager, ComponentScheduler, ComponentKubeProxy}, component)
}

func isKeelson(component string) bool {
	return slices.Contains([]string{ComponentCheckpointer, ComponentProxy, ComponentController}, component)
}

// Version returns the version that a component runs.
func (c *Cluster) Version(component string) string {
	switch pinned := c.Components[component].Version; {
	case pinned != "":
		return pinned
	case component == ComponentEventsEtcd:
		return c.Version(ComponentEtcd)
	case isKeelson(component):
		return version.Version
	default:
		return c.KubernetesVersion
	}
}

// KubernetesVersionOmitted reports whether the file left kubernetesVersion to a default.
func (c *Cluster) KubernetesVersionOmitted() bool { return !c.given("kubernetesVersion") }

// VersionOmitted reports whether the file left a component's version to a default.
func (c *Cluster) VersionOmitted(component string) bool {
	return !c.given("components." + component + ".version")
}

// Image returns the image that a component runs.
func (c *Cluster) Image(component string) string {
	switch own := c.Components[component]; {
	case component == ComponentEventsEtcd && own.Image+own.Version == "":
		return c.Image(ComponentEtcd)
	case own.Fixed():
		return own.Image
	case own.Image != "":
		return own.Image + ":" + c.Version(component)
	default:
		return c.repository(component) + ":" + c.Version(component)
	}
}

func (c *Cluster) repository(component string) string {
	registry, name := "registry.k8s.io", component
	switch {
	case isKeelson(component):
		// The node image is loaded straight into the runtime, so no mirror has it.
		return strings.TrimSuffix(version.Image(), ":"+version.Version)
	case component == ComponentEventsEtcd:
		name = ComponentEtcd
	case component == ComponentCoreDNS:
		name = "coredns/coredns"
	case component == ComponentAutoscaler:
		name = "autoscaling/cluster-autoscaler"
	case component == ComponentFlannel:
		registry, name = "ghcr.io", "flannel-io/flannel"
	}
	if c.Images.Registry != "" {
		registry = c.Images.Registry
	}
	return registry + "/" + name
}

// Runs reports whether the cluster has a component.
func (c *Cluster) Runs(component string) bool {
	switch component {
	case ComponentEtcd:
		return c.Etcd.Placement != External
	case ComponentEventsEtcd:
		return c.Etcd.Events
	case ComponentAutoscaler:
		return c.Addons.ClusterAutoscaler.Enabled
	case ComponentFlannel:
		return c.Network.Provider == Flannel
	default:
		return true
	}
}
