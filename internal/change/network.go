package change

import (
	"keelson.dev/keelson/pkg/config"
)

// planNetwork deals with a configuration that has only the digest of the vendor's manifest, as a stored one does.
func (p *Plan) planNetwork(running Running) {
	switch wanted := p.config.Network; {
	case !wanted.Provider.NeedsManifest() || wanted.Loaded != nil:
	case running.Lost == nil && wanted.ManifestDigest != running.Network.ManifestDigest:
		p.refuse("network.manifestDigest is not that of the manifest which the cluster runs; give the file itself in network.manifest")
	default:
		p.note("%s's objects are left as they are; to change or restore them, give its manifest in network.manifest", wanted.Provider)
	}
}

// isVendors reports whether a rendered file is the pod network's own manifest.
func isVendors(cfg *config.Cluster, file string) bool {
	return cfg.Network.Loaded != nil && cfg.Network.Loaded.Name == file
}
