// Package selfhost starts a cluster on the machine that it runs on: a temporary control plane first,
// which then hands over to the DaemonSets that it has itself created. It also joins further machines, moves them to new addresses,
// and recovers a cluster that has lost its masters.
package selfhost

import (
	"net/netip"
	"time"
)

// Options are the inputs of Start. Only AssetDir is required.
type Options struct {
	AssetDir string
	Node     NodeOptions
	// PodManifestPath is the directory from which the kubelet reads static pods.
	PodManifestPath string
	// Strict makes a manifest that cannot be created an error. Otherwise it is reported in Result.Skipped.
	Strict bool
	// RequiredPods must be ready before Start returns.
	RequiredPods []PodPrefix
	// DryRun checks the host, and changes nothing.
	DryRun bool
	// Timeout bounds each step. Zero means DefaultTimeout.
	Timeout time.Duration
	// Progress may be nil.
	Progress Progress
}

// JoinOptions are the inputs of Join.
type JoinOptions struct {
	// Addresses lead to API servers, each as HOST[:PORT]. One that answers is enough.
	Addresses []string
	// Token is what `bootstrap token create` made. A machine that has been admitted needs none.
	Token string
	Node  NodeOptions
	// DryRun, Timeout and Progress are as in Options.
	DryRun   bool
	Timeout  time.Duration
	Progress Progress
}

// ReaddressOptions are the inputs of Readdress.
type ReaddressOptions struct {
	// From, if valid, is the address that another server has left for Address. Only this node's lists of servers then change.
	From netip.Addr
	// Address must be on one of the machine's interfaces already.
	Address netip.Addr
	// DryRun, Timeout and Progress are as in Options.
	DryRun   bool
	Timeout  time.Duration
	Progress Progress
}

// InputError means that the options or the asset directory are at fault.
type InputError struct{ error }

func (e *InputError) Unwrap() error { return e.error }

// DefaultTimeout allows for pulling images over a slow line.
const DefaultTimeout = 10 * time.Minute

// NodeOptions describe this machine. What is left out comes from the configuration's nodes, or from the host.
type NodeOptions struct {
	Name      string
	Address   netip.Addr
	Interface string
	AltNames  []string
	Zone      string
}

// PodPrefix picks the pods of a namespace whose names begin with Prefix.
type PodPrefix struct{ Namespace, Prefix string }

// Progress is told what an operation is doing. Detail and Note may be called from several goroutines.
type Progress interface {
	Begin(number, of int, title string)
	// Detail replaces the last detail; a Note is worth keeping.
	Detail(text string)
	Note(text string)
	End(err error)
}

// Result describes the node that an operation left running.
type Result struct {
	Node       string     `json:"node"`
	Address    netip.Addr `json:"address"`
	Kubeconfig string     `json:"kubeconfig,omitempty"`
	// Roles are those that Join or Readdress found the node to have. A worker has none.
	Roles []string `json:"roles,omitempty"`
	// Skipped says which manifests could not be created, and why.
	Skipped []string `json:"skipped,omitempty"`
	// Planned lists the steps that a dry run left out.
	Planned []string `json:"planned,omitempty"`
}
