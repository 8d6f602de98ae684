package reset

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/cri"
)

// staticPod is a file that the kubelet would run.
type staticPod struct {
	file, namespace, name string
	containers            []string
}

func readManifests(dir string) ([]staticPod, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var pods []staticPod
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || !entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink {
			continue
		}
		var manifest struct {
			Kind     string
			Metadata struct{ Namespace, Name string }
			Spec     struct{ Containers []struct{ Name string } }
		}
		file := filepath.Join(dir, entry.Name())
		if data, err := os.ReadFile(file); err != nil || yaml.Unmarshal(data, &manifest) != nil || manifest.Kind != "Pod" {
			continue
		}
		pod := staticPod{file: file, namespace: cmp.Or(manifest.Metadata.Namespace, "default"), name: manifest.Metadata.Name}
		for _, container := range manifest.Spec.Containers {
			pod.containers = append(pod.containers, container.Name)
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

// notRunning names the static pods that lack a running container.
func notRunning(wanted []staticPod, pods []cri.Pod, node string) []string {
	var names []string
	for _, want := range wanted {
		runs := func(pod cri.Pod) bool {
			stopped := func(name string) bool {
				container, _ := pod.Container(name)
				return !container.Running
			}
			return pod.Ready && pod.Namespace == want.namespace && pod.Name == want.name+"-"+node && !slices.ContainsFunc(want.containers, stopped)
		}
		if !slices.ContainsFunc(pods, runs) {
			names = append(names, want.name)
		}
	}
	return names
}
