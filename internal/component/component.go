// Package component lists the programs on the boot path.
package component

import "slices"

// Name is a component's DaemonSet, its main container and its baton.
type Name string

// The boot path.
const (
	Checkpointer      Name = "checkpointer"
	Proxy             Name = "keelson-proxy"
	Etcd              Name = "etcd"
	APIServer         Name = "kube-apiserver"
	ControllerManager Name = "kube-controller-manager"
	Scheduler         Name = "kube-scheduler"
)

// Controller runs on every master, but no boot depends on it.
const Controller Name = "keelson-controller"

// Namespace holds every component's DaemonSet.
const Namespace = "kube-system"

// Label is the key of the label whose value is the component's name.
const Label = "k8s-app"

// BootPath returns the components in the order in which they change hands. None depends on a later one.
func BootPath() []Name {
	return []Name{Checkpointer, Proxy, Etcd, APIServer, ControllerManager, Scheduler}
}

// ControlPlane returns the components that only masters run.
func ControlPlane() []Name { return []Name{Etcd, APIServer, ControllerManager, Scheduler} }

// OnBootPath reports whether n is one of the six.
func (n Name) OnBootPath() bool { return slices.Contains(BootPath(), n) }

// ReadinessPort returns the loopback port on which a parent's baton answers the kubelet.
func (n Name) ReadinessPort() int {
	return map[Name]int{
		Checkpointer: 6450, Proxy: 6451, Etcd: 6452, APIServer: 6453, ControllerManager: 6454, Scheduler: 6455,
	}[n]
}

// Undo returns the command that takes a component's DaemonSet back to its last template.
func Undo(n Name) string { return "kubectl -n " + Namespace + " rollout undo daemonset/" + string(n) }
