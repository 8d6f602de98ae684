// Package component lists the programs on the boot path.
package component

import (
	"slices"

	"keelson.dev/keelson/internal/layout"
)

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
	// Events is the second etcd, in a cluster that has one. Nothing waits for it.
	Events Name = "etcd-events"
)

// Controller runs on every master, but no boot depends on it.
const Controller Name = "keelson-controller"

// Namespace holds every component's DaemonSet.
const Namespace = "kube-system"

// Label is the key of the label whose value is the component's name.
const Label = "k8s-app"

// BootPath returns the components in the order in which they change hands. None depends on a later one.
func BootPath() []Name {
	return []Name{Checkpointer, Proxy, Etcd, APIServer, ControllerManager, Scheduler, Events}
}

// ControlPlane returns the components that only masters run.
func ControlPlane() []Name { return []Name{Etcd, APIServer, ControllerManager, Scheduler} }

// OnBootPath reports whether n has a baton and checkpoints.
func (n Name) OnBootPath() bool { return slices.Contains(BootPath(), n) }

// IsOwn reports whether the name is that of one of Keelson's DaemonSets, as opposed to an add-on's.
func (n Name) IsOwn() bool { return n.OnBootPath() || n == Controller }

// IsEtcd reports whether the component's program is etcd.
func (n Name) IsEtcd() bool { return n == Etcd || n == Events }

// Etcd returns the places of a component that IsEtcd.
func (n Name) Etcd() layout.Etcd {
	if n == Events {
		return layout.EventsEtcd
	}
	return layout.MainEtcd
}

// ReadinessPort returns the loopback port on which a parent's baton answers the kubelet.
func (n Name) ReadinessPort() int {
	return map[Name]int{
		Checkpointer: 6450, Proxy: 6451, Etcd: 6452, APIServer: 6453, ControllerManager: 6454, Scheduler: 6455, Events: 6456,
	}[n]
}

// Undo returns the command that takes a component's DaemonSet back to its last template.
func Undo(n Name) string { return "kubectl -n " + Namespace + " rollout undo daemonset/" + string(n) }
