package render

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnssettings"
	"keelson.dev/keelson/pkg/config"
)

// keepsDNS reports whether the workload is the controller of a cluster that has a DNS provider.
func (w *workload) keepsDNS() bool {
	return w.name == config.ComponentController && w.cfg.API.DNS != nil && w.cfg.API.DNS.Provider != dnsrecords.Manual
}

// addDNS gives the controller api.dns and its credentials.
// The volumes are optional: a lost Secret must not stop the controller's other work.
func (w *workload) addDNS(pod *corev1.PodTemplateSpec, main *corev1.Container) {
	if !w.keepsDNS() {
		return
	}
	all := sha256.New()
	fmt.Fprintln(all, pod.Annotations[FilesAnnotation])
	mount := func(volume, dir string, source corev1.VolumeSource) {
		if source.Secret != nil {
			source.Secret.Optional = new(true)
		} else {
			source.ConfigMap.Optional = new(true)
		}
		w.mountFor("api.dns", pod, main, volume, dir, source)
	}
	deliver := func(volume, dir string, file config.File) {
		mount(volume, dir, w.deliver(dir, file))
		fmt.Fprintln(all, dir, file.Sum())
	}
	settings, _ := dnssettings.Of(w.cfg)
	deliver("dns-settings", dnsrecords.SettingsDir, config.File{Content: dnsrecords.Encode(settings)})
	if d := w.cfg.API.DNS; d.Credentials != nil {
		deliver("dns-credentials", dnsrecords.CredentialsDir, d.Credentials.File())
	} else if d.CredentialsSecret != "" {
		mount("dns-credentials", dnsrecords.CredentialsDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: d.CredentialsSecret}})
	}
	setFilesHash(pod, all.Sum(nil))
}

func manualDNSWarning(cfg *config.Cluster) config.Problems {
	if settings, _ := dnssettings.Of(cfg); settings.Provider == dnsrecords.Manual {
		return config.Problems{cfg.ProblemAt("api.dns", "", "%s", settings.Instructions(dnssettings.DeclaredServers(cfg)))}
	}
	return nil
}
