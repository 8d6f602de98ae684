package checkpoint

import (
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
)

// FlagOf returns the last value that a checkpoint gives its program for a flag, or "".
func FlagOf(name component.Name, pod *corev1.Pod, flag string) string {
	return programOf(name, pod).last(flag)
}

// ListOf returns all the items that it gives for a flag which takes a list.
func ListOf(name component.Name, pod *corev1.Pod, flag string) []string {
	return items(programOf(name, pod).flag(flag))
}

// FileOf returns the host's path of the file that a flag names, or "" if that is not the host's.
func FileOf(name component.Name, pod *corev1.Pod, flag string) string {
	p := programOf(name, pod)
	return p.onHost(p.last(flag))
}
