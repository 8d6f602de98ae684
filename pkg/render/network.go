package render

import (
	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/internal/calico"
	"keelson.dev/keelson/pkg/config"
)

// NetworkManifestFile is an asset directory's copy of network.manifest, as it was given. Nothing applies it.
const NetworkManifestFile = "network-manifest.yaml"

const calicoPolicies = "calico-policies.yaml"

// networkFiles returns the manifests of a pod network that a vendor publishes. With only the
// digest of the vendor's manifest, as in a stored configuration, they are just Keelson's own.
func networkFiles(cfg *config.Cluster) ([]File, error) {
	network := cfg.Network
	if !network.Provider.NeedsManifest() {
		return nil, nil
	}
	policies, err := assets.Render(calicoPolicies, values(cfg, ""))
	files := []File{{Name: calicoPolicies, Data: policies}}
	if err != nil || network.Loaded == nil {
		return files, err
	}
	fitted, err := calico.Fit(network.Loaded.Data, calico.Cluster{
		Flavour: calico.Flavour(network.Provider), PodCIDRs: network.PodCIDRs, Registry: cfg.Images.Registry,
	})
	if err != nil {
		return nil, config.Problems{cfg.ProblemAt("network.manifest", network.Manifest, "%v", err)}
	}
	return append(files, File{Name: network.Loaded.Name, Data: fitted, Secret: network.Loaded.Sensitive}), nil
}

// networkSource returns the copy from which an asset directory can be rendered again.
func networkSource(cfg *config.Cluster) ([]File, error) {
	switch network := cfg.Network; {
	case network.Loaded != nil:
		return []File{{Name: NetworkManifestFile, Data: network.Loaded.Data, Secret: network.Loaded.Sensitive}}, nil
	case network.Provider.NeedsManifest():
		return nil, config.Problems{cfg.ProblemAt("network.manifestDigest", "",
			"stands for a manifest that a running cluster has, and a new cluster needs the file itself; give network.manifest or --network-manifest")}
	}
	return nil, nil
}
