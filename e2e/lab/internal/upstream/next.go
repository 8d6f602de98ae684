//go:build linux

package upstream

import (
	"context"
	"fmt"
	"path/filepath"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// Next is what a lab's cluster can be upgraded to.
type Next struct {
	// Versions has only Kubernetes and Etcd.
	Versions Versions
	// Images are OCI image layouts, and Kubelet is a program.
	Images  []string
	Kubelet string
}

// BuildNext returns another Kubernetes version and the etcd that tools/etcd-next pins, building whatever the cache lacks.
func BuildNext(ctx context.Context, c cache.Cache, tools, kubernetes string) (Next, error) {
	set, err := Build(ctx, c, tools, kubernetes)
	if err != nil {
		return Next{}, err
	}
	pin, err := readPin(filepath.Join(tools, "etcd-next"), "go.etcd.io/etcd/server/v3")
	if err != nil {
		return Next{}, err
	}
	programs, err := c.Get(ctx, etcd(ctx, pin))
	if err != nil {
		return Next{}, err
	}
	versions := Versions{Kubernetes: set.Versions.Kubernetes, Etcd: pin.version}
	layout, err := c.Get(ctx, cache.Part{
		Name:   "etcd-next-image",
		Inputs: []string{filepath.Base(set.Debian), filepath.Base(programs), imagesRevision, fmt.Sprint(etcdImage("", versions))},
		Build:  func(dir string) error { return writeLayout(dir, set.Debian, etcdImage(programs, versions)) },
	})
	return Next{Versions: versions, Images: []string{set.Images, layout}, Kubelet: filepath.Join(set.Packages, "usr/bin/kubelet")}, err
}
