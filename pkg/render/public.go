package render

import (
	"cmp"
	"errors"
	"path"

	"keelson.dev/keelson/internal/outboundconfig"
	"keelson.dev/keelson/pkg/config"
)

// publicFiles returns the files that follow from the configuration alone.
func publicFiles(cfg *config.Cluster) ([]File, error) {
	files, err := Manifests(cfg)
	if err != nil {
		return nil, err
	}
	for i := range files {
		files[i].Name = path.Join(ManifestsDir, files[i].Name)
	}
	if problems := absentSecrets(cfg); len(problems) > 0 {
		return nil, problems
	}
	source, err := networkSource(cfg)
	if err != nil {
		return nil, err
	}
	files = append(files, source...)
	pods, err := TemporaryPods(cfg)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		// A patch can put a secret file's content into a variable, which a static pod holds as plain text.
		files = append(files, File{Name: path.Join(BootstrapManifestsDir, pod.Name+".yaml"), Data: pod.Manifest, Secret: true})
	}
	data, err := selfContained(cfg).Marshal()
	return append(files, File{Name: ConfigFile, Data: data, Secret: len(secretFiles(cfg)) > 0}), err
}

// Obstacles returns why a configuration that Manifests takes, and so a running cluster, cannot found a new one.
func Obstacles(cfg *config.Cluster) config.Problems {
	_, err := publicFiles(cfg)
	problems, _ := errors.AsType[config.Problems](err)
	if external := cfg.Etcd.External; external != nil && external.CA == "" {
		problems = append(problems, noEtcdCredentials(cfg))
	} else if external != nil {
		_, caErr := importCerts(cfg.Path(external.CA))
		_, certErr := importCerts(cfg.Path(external.Certificate))
		_, _, keyErr := importKey(cfg.Path(external.Key))
		if err := cmp.Or(caErr, certErr, keyErr); err != nil {
			problems = append(problems, cfg.ProblemAt("etcd.external", "", "%v", err))
		}
	}
	return problems
}

// secretFile is a file that a stored configuration has only the digest of, with the field that holds it.
type secretFile struct {
	field string
	config.File
}

func secretFiles(cfg *config.Cluster) (all []secretFile) {
	if dns := cfg.API.DNS; dns != nil && dns.Credentials != nil {
		all = append(all, secretFile{"api.dns.credentials", dns.Credentials.File()})
	}
	for _, login := range outboundconfig.Secrets(cfg) {
		all = append(all, secretFile{login.Field, login.File()})
	}
	for _, name := range config.ComponentNames() {
		for _, file := range cfg.Components[name].Files {
			if file.Secret {
				all = append(all, secretFile{"components." + name + ".files", file})
			}
		}
	}
	return all
}

// absentSecrets refuses the configuration that a cluster stores as the source of a new one, when it lacks a file.
func absentSecrets(cfg *config.Cluster) (problems config.Problems) {
	for _, file := range secretFiles(cfg) {
		if file.Digest != "" {
			problems = append(problems, cfg.ProblemAt(file.field, file.Path, "has only a digest, and a new cluster needs the file itself; give content or from"))
		}
	}
	return problems
}

// selfContained returns the configuration with its local paths leading to the copies in the asset directory.
func selfContained(cfg *config.Cluster) *config.Cluster {
	own := *cfg
	if cfg.Network.Loaded != nil {
		own.Network.Manifest = NetworkManifestFile
	}
	own.Addons.Manifests = nil
	for _, addon := range cfg.Addons.Loaded {
		own.Addons.Manifests = append(own.Addons.Manifests, path.Join(ManifestsDir, addon.Name))
	}
	if external := cfg.Etcd.External; external != nil {
		own.Etcd.External = &config.ExternalEtcd{Endpoints: external.Endpoints, CA: EtcdCA.Cert(), Certificate: EtcdClient.Cert(), Key: EtcdClient.Key()}
	}
	return &own
}
