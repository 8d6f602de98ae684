package checkpoint

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
)

// program reads a checkpoint's main container as the program in it would.
type program struct {
	corev1.Container
	name component.Name
	pod  *corev1.Pod
}

func programOf(name component.Name, pod *corev1.Pod) program {
	p := program{name: name, pod: pod}
	if main := MainContainer(name, &pod.Spec); main != nil {
		p.Container = *main
	}
	return p
}

func (p program) variable(name string) string {
	for _, variable := range slices.Backward(p.Env) {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// flag returns every value given for a flag, however it is spelt. One with no value counts as "true".
func (p program) flag(name string) []string {
	var values []string
	if value := p.variable("ETCD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))); value != "" && p.name.IsEtcd() {
		values = append(values, value)
	}
	args := slices.Concat(p.Command, p.Args)
	// Backward, because a variable's value may refer to an earlier one.
	for _, variable := range slices.Backward(p.Env) {
		for i := range args {
			if variable.ValueFrom == nil {
				args[i] = strings.ReplaceAll(args[i], "$("+variable.Name+")", p.variable(variable.Name))
			}
		}
	}
	for i, arg := range args {
		key, value, hasValue := strings.Cut(arg, "=")
		if !strings.HasPrefix(key, "-") || strings.ReplaceAll(strings.TrimLeft(key, "-"), "_", "-") != name {
			continue
		}
		if !hasValue {
			if value = "true"; i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
				value = args[i+1]
			}
		}
		values = append(values, value)
	}
	return values
}

func (p program) last(name string) string {
	if values := p.flag(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// enabled reports whether a switch is on anywhere. What cannot be read as off counts as on.
func (p program) enabled(name string) bool {
	return slices.ContainsFunc(p.flag(name), func(value string) bool {
		on, err := strconv.ParseBool(value)
		return on || err != nil
	})
}

// mountOf returns the mount that holds a path in the container, and the path within it.
func (p program) mountOf(file string) (deepest corev1.VolumeMount, rest string) {
	for _, mount := range p.VolumeMounts {
		point := strings.TrimSuffix(path.Clean(mount.MountPath), "/")
		if below, inside := strings.CutPrefix(path.Clean(file)+"/", point+"/"); inside && len(mount.MountPath) > len(deepest.MountPath) {
			deepest, rest = mount, below
		}
	}
	return deepest, rest
}

// onHost returns the host's path for a path in the container, or "" if it is not the host's.
func (p program) onHost(file string) string {
	deepest, rest := p.mountOf(file)
	for _, volume := range p.pod.Spec.Volumes {
		if volume.Name == deepest.Name && volume.HostPath != nil && deepest.SubPathExpr == "" {
			return path.Join(volume.HostPath.Path, deepest.SubPath, rest)
		}
	}
	return ""
}

var versionTag = regexp.MustCompile(`:v?(\d+\.\d+)[^/:@]*(@.*)?$`)

// minorOf returns the major and minor version in an image's tag, or "".
func minorOf(image string) string {
	if match := versionTag.FindStringSubmatch(image); match != nil {
		return match[1]
	}
	return ""
}
