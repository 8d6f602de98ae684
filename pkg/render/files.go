package render

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/pkg/config"
)

// FilesAnnotation on a pod template is a hash of the component's files.
// A DaemonSet rolls only when its template changes, and a file mounted by subPath is never refreshed.
const FilesAnnotation = "keelson.dev/files"

// fileKey is the one key of a file's ConfigMap or Secret.
const fileKey = "content"

func (w *workload) addFiles(pod *corev1.PodTemplateSpec, main *corev1.Container, files []config.File) {
	all := sha256.New()
	for i, file := range files {
		for _, mount := range main.VolumeMounts {
			// The runtime cannot make a mount point inside a read-only volume, and inside another it would litter the host.
			if within(file.Path, mount.MountPath) || within(mount.MountPath, file.Path) {
				w.fail("files", i, file.Path, "collides with the mount at %s; choose a path elsewhere, such as under /etc/keelson", mount.MountPath)
			}
		}
		volume := fileVolume(file.Path)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: w.deliver(file.Path, file)})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: file.Path, SubPath: fileKey, ReadOnly: true})
		fmt.Fprintln(all, file.Path, file.Sum())
	}
	if len(files) > 0 {
		setFilesHash(pod, all.Sum(nil))
	}
}

// fileVolume goes by the path, so that adding or removing one file leaves the others' objects alone.
func fileVolume(path string) string {
	sum := sha256.Sum256([]byte(path))
	return "file-" + hex.EncodeToString(sum[:5])
}

// setFilesHash replaces the annotation, so the sum must cover any that is there.
// A change in how a sum is made rolls the pods of every cluster that has the setting.
func setFilesHash(pod *corev1.PodTemplateSpec, sum []byte) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, FilesAnnotation, hex.EncodeToString(sum[:10]))
}

// mountFor mounts a volume that a setting needs. All but a host's directory are read-only.
func (w *workload) mountFor(setting string, pod *corev1.PodTemplateSpec, main *corev1.Container, volume, dir string, source corev1.VolumeSource) {
	for _, taken := range main.VolumeMounts {
		if taken.Name == volume || within(dir, taken.MountPath) || within(taken.MountPath, dir) {
			w.problems = append(w.problems, w.cfg.ProblemAt("components."+w.name, taken.MountPath, "collides with the volume %s at %s, which %s needs", volume, dir, setting))
		}
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: source})
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: dir, ReadOnly: source.HostPath == nil})
}

func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// deliver makes the object that holds the file for a path, and returns the volume that shows it.
// apply and eject know such an object by the form of its name.
func (w *workload) deliver(path string, file config.File) corev1.VolumeSource {
	name := w.name + "-" + fileVolume(path)
	if !file.Secret {
		object := configMap(name, nil)
		if isText(file.Content) {
			object.Data = map[string]string{fileKey: file.Content}
		} else {
			object.BinaryData = map[string][]byte{fileKey: []byte(file.Content)}
		}
		w.sources.ConfigMaps[name] = object
		return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
	}
	if file.Digest == "" {
		w.sources.Secrets[name] = opaqueSecret(name, map[string][]byte{fileKey: []byte(file.Content)})
	}
	source := &corev1.SecretVolumeSource{SecretName: name}
	// Only the boot path is sure to run as root, the files' owner.
	if component.Name(w.name).OnBootPath() {
		source.DefaultMode = new(int32(0o400))
	}
	return corev1.VolumeSource{Secret: source}
}

// isText reports whether content passes through JSON and YAML unharmed.
func isText(content string) bool {
	return utf8.ValidString(content) && !strings.ContainsFunc(content, func(r rune) bool {
		return !unicode.IsGraphic(r) && r != '\n' && r != '\r' && r != '\t'
	})
}
