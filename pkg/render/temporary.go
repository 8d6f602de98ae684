package render

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/pkg/config"
)

// TemporaryPods returns the static pods that serve until the hand-off. Each Manifest is a file of
// bootstrap-manifests/, and its Volumes must be on the host before it. etcd has none, since it is embedded.
func TemporaryPods(cfg *config.Cluster) ([]checkpoint.Checkpoint, error) {
	workloads, err := renderWorkloads(cfg)
	if err != nil {
		return nil, err
	}
	var pods []checkpoint.Checkpoint
	var problems config.Problems
	for _, w := range workloads {
		if !slices.Contains([]string{config.ComponentAPIServer, config.ComponentControllerManager, config.ComponentScheduler}, w.name) {
			continue
		}
		var daemonSet appsv1.DaemonSet
		if err := yaml.Unmarshal(w.document, &daemonSet); err != nil {
			return nil, fmt.Errorf("render %s: %w", w.name, err)
		}
		pod, err := checkpoint.Temporary(&daemonSet, w.sources)
		if _, missing := errors.AsType[*checkpoint.MissingError](err); missing {
			err = fmt.Errorf("%w yet; give its content under files", err)
		}
		if err != nil {
			problems = append(problems, cfg.ProblemAt("components."+w.name, "", "cannot start before there is an API: %v", err))
		}
		pods = append(pods, pod)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return pods, nil
}
