package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
)

// convertEnvironment replaces references to Secrets and ConfigMaps with their values.
// The order is the kubelet's: envFrom first, then env, and a later variable wins.
func (s *static) convertEnvironment(container *corev1.Container) error {
	var variables []corev1.EnvVar
	var inputs []baton.Input
	forget := func(name string) {
		inputs = slices.DeleteFunc(inputs, func(input baton.Input) bool { return input.Variable == name })
	}
	resolve := func(u use, prefix string) error {
		entries, err := s.sources.entries(u)
		for _, found := range entries {
			name := prefix + found.Path
			if !utf8.Valid(found.data) {
				return fmt.Errorf("key %s of %s %s is not text, so a static pod cannot have it as a variable", found.Key, u.Kind, u.Name)
			}
			// The kubelet expands $(NAME) in a plain value, though not in one that it looked up.
			variables = append(variables, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(string(found.data), "$", "$$")})
			forget(name)
			inputs = append(inputs, baton.Input{Variable: name, SHA256: baton.Digest(found.data)})
		}
		return err
	}
	for _, from := range container.EnvFrom {
		if err := resolve(wholeOf(from), from.Prefix); err != nil {
			return err
		}
	}
	for _, variable := range container.Env {
		u := keyOf(variable)
		if u.Kind == "" {
			variables = append(variables, variable)
			forget(variable.Name)
		} else if err := resolve(u, ""); err != nil {
			return err
		}
	}
	container.EnvFrom, container.Env = nil, variables
	s.values[container.Name] = inputs
	return nil
}

func wholeOf(from corev1.EnvFromSource) use {
	if ref := from.SecretRef; ref != nil {
		return newUse(Secret, ref.Name, ref.Optional, nil)
	}
	if ref := from.ConfigMapRef; ref != nil {
		return newUse(ConfigMap, ref.Name, ref.Optional, nil)
	}
	return use{optional: true}
}

func keyOf(variable corev1.EnvVar) use {
	if variable.ValueFrom == nil {
		return use{}
	}
	if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
		return newUse(Secret, ref.Name, ref.Optional, []corev1.KeyToPath{{Key: ref.Key, Path: variable.Name}})
	}
	if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
		return newUse(ConfigMap, ref.Name, ref.Optional, []corev1.KeyToPath{{Key: ref.Key, Path: variable.Name}})
	}
	return use{}
}
