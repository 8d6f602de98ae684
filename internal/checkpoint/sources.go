package checkpoint

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// References returns the Secrets and ConfigMaps that a checkpoint of the pod copies, each once.
func References(pod *corev1.Pod) []Reference {
	spec := detached(pod.Spec)
	var all []Reference
	for _, volume := range spec.Volumes {
		for _, part := range partsOf(volume).parts {
			all = append(all, part.Reference)
		}
	}
	for _, container := range containers(&spec) {
		for _, from := range container.EnvFrom {
			all = append(all, wholeOf(from).Reference)
		}
		for _, variable := range container.Env {
			all = append(all, keyOf(variable).Reference)
		}
	}
	all = slices.DeleteFunc(all, func(r Reference) bool { return r.Kind == "" })
	slices.SortFunc(all, func(a, b Reference) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(all)
}

// use is one place where a pod uses an object. Its Kind is empty where the source is no Secret or ConfigMap.
type use struct {
	Reference
	optional bool
	// items are the keys that are used, or nil for all.
	items []corev1.KeyToPath
}

func newUse(kind Kind, name string, optional *bool, items []corev1.KeyToPath) use {
	return use{Reference: Reference{Kind: kind, Name: name}, optional: optional != nil && *optional, items: items}
}

// entry is one key of an object, and the name under which the pod sees it.
type entry struct {
	corev1.KeyToPath
	data []byte
}

// entries resolves a use as the kubelet does: what is optional and missing is left out.
func (s Sources) entries(u use) ([]entry, error) {
	data, exists := s.data(u.Reference)
	if !exists && !u.optional {
		return nil, &MissingError{Reference: u.Reference}
	}
	items := u.items
	if len(items) == 0 {
		for _, key := range slices.Sorted(maps.Keys(data)) {
			items = append(items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	var found []entry
	for _, item := range items {
		value, exists := data[item.Key]
		if exists {
			found = append(found, entry{KeyToPath: item, data: value})
		} else if !u.optional {
			return nil, &MissingError{Reference: u.Reference, Key: item.Key}
		}
	}
	return found, nil
}

func (s Sources) data(r Reference) (map[string][]byte, bool) {
	data := map[string][]byte{}
	var text map[string]string
	if secret := s.Secrets[r.Name]; r.Kind == Secret && secret != nil {
		maps.Copy(data, secret.Data)
		text = secret.StringData
	} else if configMap := s.ConfigMaps[r.Name]; r.Kind == ConfigMap && configMap != nil {
		maps.Copy(data, configMap.BinaryData)
		text = configMap.Data
	} else {
		return nil, false
	}
	for key, value := range text {
		data[key] = []byte(value)
	}
	return data, true
}
