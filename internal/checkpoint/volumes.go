package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/layout"
)

// contents describes a volume that the kubelet fills from API objects.
type contents struct {
	// base and name give its directory as bootkube lays it out. base is empty for any other volume.
	base, name string
	mode       *int32
	parts      []use
	downward   []corev1.DownwardAPIVolumeFile
	// unsupported names a projected source that only the API can provide.
	unsupported string
}

func partsOf(volume corev1.Volume) contents {
	if v := volume.Secret; v != nil {
		return contents{base: layout.CheckpointSecrets, name: v.SecretName, mode: v.DefaultMode, parts: []use{newUse(Secret, v.SecretName, v.Optional, v.Items)}}
	}
	if v := volume.ConfigMap; v != nil {
		return contents{base: layout.CheckpointConfigMaps, name: v.Name, mode: v.DefaultMode, parts: []use{newUse(ConfigMap, v.Name, v.Optional, v.Items)}}
	}
	if volume.Projected == nil {
		return contents{}
	}
	// No object's name has an underscore, so this directory cannot be a Secret's.
	c := contents{base: layout.CheckpointSecrets, name: "projected_" + volume.Name, mode: volume.Projected.DefaultMode}
	for _, source := range volume.Projected.Sources {
		switch {
		case source.Secret != nil:
			c.parts = append(c.parts, newUse(Secret, source.Secret.Name, source.Secret.Optional, source.Secret.Items))
		case source.ConfigMap != nil:
			c.parts = append(c.parts, newUse(ConfigMap, source.ConfigMap.Name, source.ConfigMap.Optional, source.ConfigMap.Items))
		case source.DownwardAPI != nil:
			c.downward = append(c.downward, source.DownwardAPI.Items...)
		case source.ServiceAccountToken != nil:
			// A token would expire on disk, so a checkpoint goes without.
		default:
			c.unsupported = "a trust bundle or a pod certificate"
		}
	}
	return c
}

// convertVolumes replaces each volume that comes from the API with a directory on the host.
func (s *static) convertVolumes() error {
	for i := range s.pod.Spec.Volumes {
		volume := &s.pod.Spec.Volumes[i]
		c := partsOf(*volume)
		if c.base == "" {
			if !selfContained(*volume) {
				return fmt.Errorf("its volume %s cannot be mounted without the API", volume.Name)
			}
			continue
		}
		files, err := s.filesOf(c)
		if err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
		dir := path.Join(c.base, s.pod.Namespace, s.pod.Name, c.name)
		if slices.ContainsFunc(s.volumes, func(v Volume) bool { return v.Dir == dir }) {
			dir += "_" + volume.Name
		}
		s.volumes = append(s.volumes, Volume{Dir: dir, Files: files})
		s.files[volume.Name] = files
		volume.VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectory)}}
	}
	for _, container := range containers(&s.pod.Spec) {
		for i, mount := range container.VolumeMounts {
			if _, converted := s.files[mount.Name]; converted {
				container.VolumeMounts[i].ReadOnly = true
			}
		}
	}
	return nil
}

func selfContained(v corev1.Volume) bool {
	return v.HostPath != nil || v.EmptyDir != nil || v.DownwardAPI != nil || v.NFS != nil || v.Image != nil ||
		v.VolumeSource == corev1.VolumeSource{}
}

func (s *static) filesOf(c contents) ([]File, error) {
	if c.unsupported != "" {
		return nil, fmt.Errorf("it projects %s, which only the API can provide", c.unsupported)
	}
	var entries []entry
	for _, part := range c.parts {
		found, err := s.sources.entries(part)
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	for _, item := range c.downward {
		value, err := downwardValue(s.parent, item)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{KeyToPath: corev1.KeyToPath{Path: item.Path, Mode: item.Mode}, data: []byte(value)})
	}
	byPath := map[string]File{}
	for _, found := range entries {
		if !filepath.IsLocal(found.Path) {
			return nil, fmt.Errorf("the path %q leaves the volume", found.Path)
		}
		mode := cmp.Or(found.Mode, c.mode, new(corev1.SecretVolumeSourceDefaultMode))
		file := File{Path: path.Clean(found.Path), Data: found.data, Mode: fs.FileMode(*mode).Perm()}
		// As the kubelet does for a read-only volume.
		if context := s.pod.Spec.SecurityContext; context != nil && context.FSGroup != nil {
			file.GID, file.Mode = int(*context.FSGroup), file.Mode|0o440
		}
		byPath[file.Path] = file
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }), nil
}

// downwardValue returns the parent's own value, in the kubelet's format.
func downwardValue(parent *corev1.Pod, item corev1.DownwardAPIVolumeFile) (string, error) {
	if item.FieldRef == nil {
		return "", errors.New("it projects a container's resources; move that to a downwardAPI volume")
	}
	field, key, subscripted := strings.Cut(strings.TrimSuffix(item.FieldRef.FieldPath, "']"), "['")
	var values map[string]string
	switch field {
	case "metadata.name":
		return parent.Name, nil
	case "metadata.namespace":
		return parent.Namespace, nil
	case "metadata.uid":
		return string(parent.UID), nil
	case "metadata.labels":
		values = parent.Labels
	case "metadata.annotations":
		values = parent.Annotations
	default:
		return "", fmt.Errorf("it projects the unknown field %s", field)
	}
	if subscripted {
		return values[key], nil
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, values[key]))
	}
	return strings.Join(lines, "\n"), nil
}
