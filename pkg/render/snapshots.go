package render

import (
	"crypto/sha256"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/pkg/config"
)

// takesSnapshots reports whether the workload is the controller of a cluster that has a destination for snapshots.
func (w *workload) takesSnapshots() bool {
	return w.name == config.ComponentController && w.cfg.Snapshots != nil
}

// addSnapshots gives the controller its settings, and either the directory or the Secret, which it so needs no right to read.
// The objects are optional, since losing one must not stop the controller's other work.
func (w *workload) addSnapshots(pod *corev1.PodTemplateSpec, main *corev1.Container) {
	if !w.takesSnapshots() {
		return
	}
	settings := snapshotplan.Settings(*w.cfg.Snapshots)
	file := config.File{Content: snapshotplan.Encode(settings)}
	source := w.deliver(snapshotplan.SettingsDir, file)
	source.ConfigMap.Optional = new(true)
	w.mountFor("snapshots", pod, main, "snapshots-settings", snapshotplan.SettingsDir, source)
	all := sha256.Sum256([]byte(pod.Annotations[FilesAnnotation] + file.Sum()))
	setFilesHash(pod, all[:])
	if settings.OnMasters() {
		w.mountFor("snapshots", pod, main, "snapshots", snapshotplan.MountedDir,
			corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: settings.Destination, Type: new(corev1.HostPathDirectoryOrCreate)}})
	} else {
		w.mountFor("snapshots", pod, main, "snapshots-credentials", snapshotplan.CredentialsDir,
			corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: settings.CredentialsSecret, Optional: new(true)}})
	}
}
