//go:build linux

// Package lab runs blank Linux hosts on one machine, each with its own network,
// disk and systemd, whose power can be cut. docs/lab.md is its manual.
//
// A program that uses it must call Reexec first, in main or TestMain.
package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/e2e/lab/internal/network"
)

// The lab's addresses are reserved for documentation and benchmarks, so they name nothing real.
const (
	// Gateway is the switch's address. It routes nowhere, and is also the hosts' dead resolver.
	Gateway = "192.0.2.1"
	// Gateway6 is the same in a lab that has IPv6.
	Gateway6 = "2001:db8::1"
	// RegistryAddress serves plain HTTP in a lab whose Options ask for a registry. Without IPv4 it is on Gateway6.
	RegistryAddress = Gateway + ":5000"
	// PodCIDR and ServiceCIDR are the ranges for clusters in the lab.
	PodCIDR     = "198.18.0.0/16"
	ServiceCIDR = "198.19.0.0/24"
	// PodCIDR6 and ServiceCIDR6 are their IPv6 counterparts.
	PodCIDR6     = "2001:db8:42::/56"
	ServiceCIDR6 = "2001:db8:43::/112"
	// BusyboxImage is for test workloads.
	BusyboxImage = "localhost/busybox:lab"
	// MaxHosts is the size of the largest lab.
	MaxHosts = 100
)

const (
	// labsDir is the same for everyone, as are the cgroups that carry labs' names.
	labsDir     = "/var/lib/keelson-lab"
	firstOffset = 10 // n1 is 192.0.2.11 and 2001:db8::11
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// ErrNoLab is returned by Open when there is no lab of that name.
var ErrNoLab = errors.New("no such lab")

// Lab is a set of hosts on one switch. Its state is on disk, so any number of
// goroutines and processes may use it at once.
type Lab struct {
	name  string
	setup setup
}

// Open returns a lab that is up. The empty name stands for $KEELSON_LAB, or else "default".
func Open(name string) (*Lab, error) {
	l, err := named(name)
	if err != nil {
		return nil, err
	}
	s, err := l.load()
	if errors.Is(err, fs.ErrNotExist) || err == nil && !s.Ready {
		return nil, fmt.Errorf("%w: %s\n  start it: lab up --hosts 1", ErrNoLab, l.name)
	}
	l.setup = s.Setup
	return l, err
}

func named(name string) (*Lab, error) {
	name = cmp.Or(name, os.Getenv("KEELSON_LAB"), "default")
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot name a lab: use at most 64 letters, digits, - and _, and begin with a letter or digit", name)
	}
	return &Lab{name: name}, nil
}

// Name returns the value of KEELSON_LAB that selects this lab.
func (l *Lab) Name() string { return l.name }

// KubernetesVersion returns the hosts' version, such as "v1.37.2".
func (l *Lab) KubernetesVersion() string { return l.setup.Upstream.Versions.Kubernetes }

// Upgrade is what a lab that was started with UpgradeTo offers.
type Upgrade struct {
	// Kubernetes and Etcd are the tags of images in the lab's registry.
	Kubernetes, Etcd string
	// Kubelet is that version's program, as a file of this machine.
	Kubelet string
}

// Upgrade returns what the lab's cluster can be upgraded to.
func (l *Lab) Upgrade() Upgrade {
	next := l.setup.Next
	return Upgrade{Kubernetes: next.Versions.Kubernetes, Etcd: next.Versions.EtcdTag(), Kubelet: next.Kubelet}
}

// ConformancePrograms returns the directory of this machine that holds e2e.test and ginkgo, in a lab that was started with Conformance.
func (l *Lab) ConformancePrograms() string { return l.setup.Conformance.Programs }

// Host returns a host by name. If the lab has none of that name, every use of the host says so.
func (l *Lab) Host(name string) *Host { return &Host{lab: l, name: name} }

// Hosts returns n1 to nN.
func (l *Lab) Hosts() []*Host {
	var hosts []*Host
	for _, name := range l.hostNames() {
		hosts = append(hosts, l.Host(name))
	}
	return hosts
}

func (l *Lab) hostNames() []string {
	var names []string
	for i := range l.setup.Hosts {
		names = append(names, fmt.Sprintf("n%d", i+1))
	}
	return names
}

// find returns the named hosts, each once.
func (l *Lab) find(names ...string) ([]*Host, error) {
	var hosts []*Host
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !slices.Contains(l.hostNames(), name) {
			return nil, fmt.Errorf("lab %s has no host %q\n  its hosts are %s", l.name, name, strings.Join(l.hostNames(), ", "))
		}
		hosts = append(hosts, l.Host(name))
	}
	return hosts, nil
}

func (l *Lab) path(names ...string) string {
	return filepath.Join(append([]string{labsDir, l.name}, names...)...)
}

func (s *state) network() network.Switch { return network.Switch{Process: s.Switch} }
