// Package upgrade decides how a cluster gets to other versions of Kubernetes, etcd and the add-ons, or to another
// build of Keelson. It does no I/O.
package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/internal/component"
)

// The components, by the names of their DaemonSets or Deployments.
const (
	etcd              = string(component.Etcd)
	eventsEtcd        = string(component.Events)
	apiServer         = string(component.APIServer)
	controllerManager = string(component.ControllerManager)
	scheduler         = string(component.Scheduler)
	checkpointer      = string(component.Checkpointer)
	proxy             = string(component.Proxy)
	controller        = string(component.Controller)
	kubeProxy         = "kube-proxy"
	flannel           = "kube-flannel"
	coreDNS           = "coredns"
	autoscaler        = "cluster-autoscaler"
	// kubelet is no component, but has its place in the skew rules.
	kubelet = "kubelet"
)

// Versioned returns the components that have versions of their own, in the order in which they go up.
func Versioned() []string {
	return []string{etcd, eventsEtcd, apiServer, controllerManager, scheduler, kubeProxy, flannel, coreDNS, autoscaler}
}

// CanEmulate reports whether a component's program takes --emulated-version. kube-proxy and the kubelet do not.
func CanEmulate(name string) bool {
	return name == apiServer || name == controllerManager || name == scheduler
}

// FollowsKubernetes reports whether a component has the cluster's version unless it is pinned.
func FollowsKubernetes(name string) bool { return CanEmulate(name) || name == kubeProxy }

func isEtcd(name string) bool { return component.Name(name).IsEtcd() }

// Setting is what a component runs.
type Setting struct {
	// Version is an image's tag, which may name no version.
	Version string `json:"version,omitempty"`
	// Emulates is a minor version such as 1.36, or empty.
	Emulates string `json:"emulates,omitempty"`
}

func (s Setting) String() string {
	text := cmp.Or(s.Version, "an unknown version")
	if s.Emulates != "" {
		text += " emulating " + s.Emulates
	}
	return text
}

// acts returns the minor version to which the skew rules apply, or 0.
func (s Setting) acts() int { return minorOf(cmp.Or(s.Emulates, s.Version)) }

// Copy is one instance of a component that runs, or would after a reboot or a failed trial.
type Copy struct {
	// Where completes "kube-scheduler v1.37.2 ...", as in "in the checkpoint on n2".
	Where string
	Setting
	// Build is the build of Keelson whose baton or image it uses, if any.
	Build string
}

// Component is one DaemonSet or Deployment of the cluster.
type Component struct {
	// Stored is what the stored configuration says.
	Stored Setting
	// Pinned means that a component which follows Kubernetes has a version of its own in that configuration.
	Pinned bool
	// Fixed is its image, if that is given with a tag or digest, so that no version can change it.
	Fixed string
	// Follows means that it is the etcd for Events, and has the main one's version.
	Follows bool
	// Defaults holds an add-on's or etcd's default version, by Kubernetes' minor version.
	Defaults map[int]string
	// Missing means that its object does not exist.
	Missing bool
	Copies  []Copy
}

// Node is one machine.
type Node struct {
	Name, Kubelet, Architecture string
	// Silence says why the node does not answer, if it does not.
	Silence string
	// Builds lists those whose image it has, or is nil if that is unknown.
	Builds []string
	// Runs lists the components that may have a pod there.
	Runs []string
}

// Cluster is all that a plan goes by.
type Cluster struct {
	// Kubernetes is the stored configuration's version.
	Kubernetes string
	// Build is the build of Keelson that most pods use, and Level that of its controller.
	Build string
	Level int
	// Components holds those that the cluster has.
	Components map[string]Component
	// History holds the API server's earlier templates.
	History []Setting
	Nodes   []Node
	Record  Record
}

func (c Cluster) has(name string) bool {
	_, found := c.Components[name]
	return found
}

// Kubelet is a node's kubelet.
type Kubelet struct {
	Node    string `json:"node"`
	Version string `json:"version"`
}

// lagging lists the kubelets that are older than a version.
func (c Cluster) lagging(version string) []Kubelet {
	kubelets := []Kubelet{}
	for _, node := range c.Nodes {
		if older(node.Kubelet, version) {
			kubelets = append(kubelets, Kubelet{node.Name, node.Kubelet})
		}
	}
	return kubelets
}

func (n Node) runsAny(components []string) bool {
	return slices.ContainsFunc(components, func(name string) bool { return slices.Contains(n.Runs, name) })
}

// minorOf returns 0 for what is no version. Kubernetes and etcd have each had one major version for as long as Keelson runs them.
func minorOf(version string) int {
	major, rest, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
	text, _, _ := strings.Cut(rest, ".")
	_, majorErr := strconv.ParseUint(major, 10, 16)
	minor, err := strconv.ParseUint(text, 10, 16)
	if majorErr != nil || err != nil {
		return 0
	}
	return int(minor)
}

func minorName(minor int) string { return fmt.Sprintf("1.%d", minor) }

// older is false unless both are versions.
func older(a, b string) bool {
	first, firstErr := utilversion.ParseGeneric(a)
	second, secondErr := utilversion.ParseGeneric(b)
	return firstErr == nil && secondErr == nil && first.LessThan(second)
}
