//go:build linux

package upstream

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// DefaultKubernetes is the minor version that hosts get unless another is asked for.
const DefaultKubernetes = "1.37"

// pin is a module under tools/.
type pin struct {
	dir     string
	module  string // the upstream module that it pins, if any
	version string
	files   []string // the contents of its files
}

type pins struct {
	kubernetes, etcd, containerd, coredns, flannel, pause pin
}

// FindTools returns the checkout's tools directory, looking upwards from this
// program and then from the working directory, which is where a test binary finds it.
func FindTools() (string, error) {
	program, _ := os.Executable()
	working, _ := os.Getwd()
	for _, dir := range []string{filepath.Dir(program), working} {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			tools := filepath.Join(dir, "tools")
			if _, err := os.Stat(filepath.Join(tools, "kubernetes-"+DefaultKubernetes, "go.mod")); err == nil {
				return tools, nil
			}
		}
	}
	return "", errors.New("cannot find the tools directory that pins the upstream programs\n  run the lab from within Keelson's checkout")
}

func readPins(tools, kubernetes string) (pins, error) {
	k, err := kubernetesPin(tools, kubernetes)
	read := func(name, module string) (p pin) {
		if err == nil {
			p, err = readPin(filepath.Join(tools, name), module)
		}
		return p
	}
	all := pins{
		kubernetes: k,
		etcd:       read("etcd", "go.etcd.io/etcd/server/v3"),
		containerd: read("containerd", "github.com/containerd/containerd/v2"),
		coredns:    read("coredns", "github.com/coredns/coredns"),
		flannel:    read("flannel", "github.com/flannel-io/flannel"),
		pause:      read("pause", ""),
	}
	return all, err
}

// kubernetesPin accepts a minor version or the exact pinned one, with or without its "v".
func kubernetesPin(tools, version string) (pin, error) {
	want := strings.TrimPrefix(version, "v")
	if want == "" {
		want = DefaultKubernetes
	}
	entries, err := os.ReadDir(tools)
	if err != nil {
		return pin{}, err
	}
	var known []string
	for _, entry := range entries {
		minor, ok := strings.CutPrefix(entry.Name(), "kubernetes-")
		if !ok {
			continue
		}
		p, err := readPin(filepath.Join(tools, entry.Name()), "k8s.io/kubernetes")
		if err != nil {
			return pin{}, err
		}
		if want == minor || "v"+want == p.version {
			return p, nil
		}
		known = append(known, p.version)
	}
	return pin{}, fmt.Errorf("the lab has no Kubernetes %s\n  choose one of %s", version, strings.Join(known, ", "))
}

func readPin(dir, module string) (pin, error) {
	p := pin{dir: dir, module: module}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return p, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if name != "go.mod" && name != "go.sum" && filepath.Ext(name) != ".go" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return p, err
		}
		p.files = append(p.files, string(data))
		if name == "go.mod" {
			p.version = requiredVersion(string(data), module)
		}
	}
	if module != "" && p.version == "" {
		return p, fmt.Errorf("%s/go.mod does not require %s", dir, module)
	}
	return p, nil
}

func requiredVersion(gomod, module string) string {
	for line := range strings.Lines(gomod) {
		fields := strings.Fields(strings.TrimPrefix(line, "require "))
		if len(fields) >= 2 && fields[0] == module && strings.HasPrefix(fields[1], "v") {
			return fields[1]
		}
	}
	return ""
}
