package render

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/pkg/config"
)

// escapeArg doubles each $, which the kubelet then halves, but leaves references to node values for baton.
var escapeArg = strings.NewReplacer(
	"$(NODE_NAME)", "$(NODE_NAME)", "$(NODE_ADDRESS)", "$(NODE_ADDRESS)", "$(NODE_HOST)", "$(NODE_HOST)", "$", "$$",
)

func mergeArgs(defaults, extra []string) []string {
	args := slices.DeleteFunc(defaults, func(arg string) bool {
		return slices.ContainsFunc(extra, func(other string) bool { return config.FlagName(other) == config.FlagName(arg) })
	})
	for _, arg := range extra {
		args = append(args, escapeArg.Replace(arg))
	}
	return args
}

// mergeResources lets a default yield where it would contradict the user, since a request may not exceed its limit.
func mergeResources(resources *corev1.ResourceRequirements, document config.Document) error {
	var given corev1.ResourceRequirements
	for _, target := range []*corev1.ResourceRequirements{&given, resources} {
		if err := json.Unmarshal(document.JSON(), target); err != nil {
			return err
		}
	}
	for name, limit := range resources.Limits {
		request := resources.Requests[name]
		if request.Cmp(limit) <= 0 {
			continue
		}
		if _, asked := given.Requests[name]; asked {
			resources.Limits[name] = request
		} else {
			resources.Requests[name] = limit
		}
	}
	return nil
}

func (w *workload) addVolumes(pod *corev1.PodSpec, main *corev1.Container, volumes []config.Volume) {
	for i, volume := range volumes {
		if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			w.fail("extraVolumes", i, volume.Name, "is the name of one of %s's own volumes; choose another", w.name)
		}
		if slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == volume.MountPath }) {
			w.fail("extraVolumes", i, volume.MountPath, "is where %s mounts one of its own volumes; choose another mountPath", w.name)
		}
		source := &corev1.HostPathVolumeSource{Path: volume.HostPath}
		if volume.PathType != "" {
			source.Type = new(corev1.HostPathType(volume.PathType))
		}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{HostPath: source}})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
	}
}
