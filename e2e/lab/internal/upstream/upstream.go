//go:build linux

// Package upstream builds what a lab host is made of: Debian, the programs
// pinned under tools/, and container images of those programs.
package upstream

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// Set names the cached directories for one Kubernetes version.
type Set struct {
	Versions Versions
	// Debian is a root file system, and Packages the layer that makes it a blank host.
	Debian, Packages string
	// Images is an OCI image layout.
	Images string
}

// Versions holds the pinned versions, each with its leading "v".
type Versions struct {
	Kubernetes, Etcd, CoreDNS, Flannel string
}

// EtcdTag returns the tag of etcd's image.
func (v Versions) EtcdTag() string { return strings.TrimPrefix(v.Etcd, "v") + "-0" }

// parts holds the directories that the host's layer and the images take their files from.
type parts struct {
	debian, kubernetes, etcd, containerd, coredns, flannel, pause string
}

func (p parts) keys() []string {
	keys := []string{p.debian, p.kubernetes, p.etcd, p.containerd, p.coredns, p.flannel, p.pause}
	for i, dir := range keys {
		keys[i] = filepath.Base(dir)
	}
	return keys
}

// Build returns the set for a Kubernetes version, building whatever the cache lacks.
func Build(ctx context.Context, c cache.Cache, tools, kubernetes string) (Set, error) {
	pins, err := readPins(tools, kubernetes)
	if err != nil {
		return Set{}, err
	}
	get := func(part cache.Part) (dir string) {
		if err == nil {
			dir, err = c.Get(ctx, part)
		}
		return dir
	}
	p := parts{
		debian:     get(debian(ctx)),
		containerd: get(programs(ctx, pins.containerd)),
		etcd:       get(etcd(ctx, pins.etcd)),
		kubernetes: get(programs(ctx, pins.kubernetes, versionFlags(pins.kubernetes.version)...)),
		coredns:    get(programs(ctx, pins.coredns)),
		flannel:    get(flannel(ctx, pins.flannel)),
		pause:      get(programs(ctx, pins.pause)),
	}
	set := Set{Debian: p.debian, Versions: Versions{
		Kubernetes: pins.kubernetes.version,
		Etcd:       pins.etcd.version,
		CoreDNS:    pins.coredns.version,
		Flannel:    pins.flannel.version,
	}}
	set.Packages = get(packages(p))
	set.Images = get(images(p, set.Versions))
	return set, err
}

// run runs a build step, which dies with this process. A failure carries the end of its output.
func run(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	runtime.LockOSThread() // the signal is tied to the thread that started the child
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		return fmt.Errorf("%s: %w\n  %s", cmd, err, strings.Join(lines[max(0, len(lines)-20):], "\n  "))
	}
	return nil
}
