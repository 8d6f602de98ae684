//go:build linux

package upstream

import (
	"fmt"
	"path/filepath"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// imagesRevision is raised whenever the code that fills an image changes, to retire cached images.
const imagesRevision = "1"

// PauseImage is also named in the hosts' containerd configuration.
const PauseImage = "registry.k8s.io/pause:3.10.2"

// image follows an official image in what a pod can depend on: paths, user, and whether there is a shell.
type image struct {
	name            string
	programs        map[string]string // path in the image → file in the cache
	entrypoint, cmd []string
	user            string
	bindsLowPorts   bool // its programs have the file capability cap_net_bind_service
	netfilter       bool // it has nft, iptables and conntrack
	shell           bool
	fill            func(*layer) // adds other files, which win over the usual ones
}

func etcdImage(programs string, v Versions) image {
	return image{
		name: "registry.k8s.io/etcd:" + v.EtcdTag(),
		programs: map[string]string{
			"/usr/local/bin/etcd":    filepath.Join(programs, "etcd"),
			"/usr/local/bin/etcdctl": filepath.Join(programs, "etcdctl"),
		},
		cmd: []string{"/usr/local/bin/etcd"}, user: "0",
	}
}

func catalogue(p parts, v Versions) []image {
	all := []image{
		etcdImage(p.etcd, v),
		{
			name:       "registry.k8s.io/coredns/coredns:" + v.CoreDNS,
			programs:   map[string]string{"/coredns": filepath.Join(p.coredns, "coredns")},
			entrypoint: []string{"/coredns"}, user: "65532:65532", bindsLowPorts: true,
		},
		{
			name:       PauseImage,
			programs:   map[string]string{"/pause": filepath.Join(p.pause, "pause")},
			entrypoint: []string{"/pause"}, user: "65535:65535",
		},
		{
			name:       "ghcr.io/flannel-io/flannel:" + v.Flannel,
			programs:   map[string]string{"/opt/bin/flanneld": filepath.Join(p.flannel, "flanneld")},
			entrypoint: []string{"/opt/bin/flanneld"}, netfilter: true, shell: true,
		},
		{name: "localhost/busybox:lab", cmd: []string{"sh"}, shell: true},
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		path := "/usr/local/bin/" + name
		all = append(all, image{
			name:     "registry.k8s.io/" + name + ":" + v.Kubernetes,
			programs: map[string]string{path: filepath.Join(p.kubernetes, name)},
			cmd:      []string{path}, user: "0",
			bindsLowPorts: name == "kube-apiserver",
			netfilter:     name == "kube-proxy",
		})
	}
	return all
}

func images(p parts, v Versions) cache.Part {
	return cache.Part{
		Name:   "images",
		Inputs: append(p.keys(), imagesRevision, fmt.Sprint(catalogue(parts{}, v))),
		Build:  func(dir string) error { return writeLayout(dir, p.debian, catalogue(p, v)...) },
	}
}
