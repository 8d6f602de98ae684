package config

import "strings"

// NeedsManifest reports whether the user supplies the provider's manifest, in network.manifest.
func (n NetworkProvider) NeedsManifest() bool { return n == Calico || n == Canal }

// checkNetworkManifest reads the vendor's manifest. Whether it is the right one shows when it is rendered.
func (p *parser) checkNetworkManifest() {
	const field = "network.manifest"
	network := &p.Network
	switch given := network.Manifest != "" || network.ManifestDigest != ""; {
	case network.Provider.NeedsManifest() && network.Manifest != "":
		network.ManifestDigest = ""
		p.loadNetworkManifest(field)
	case network.Provider.NeedsManifest() && !given:
		p.fail("network.provider", string(network.Provider),
			"needs Calico's own manifest: download manifests/%s.yaml from a release of projectcalico/calico, and name it in network.manifest or --network-manifest", network.Provider)
	case network.Provider.NeedsManifest():
		if _, err := digest(network.ManifestDigest); err != nil {
			p.fail("network.manifestDigest", network.ManifestDigest, "%v; give network.manifest instead", err)
		}
	case !given || network.Provider != Flannel && network.Provider != NoNetwork:
	case p.origin.flags["network.provider"] != "" && p.origin.flags[field] == "":
		// A flag wins over the file.
		p.warn(field, network.Manifest, "is not used with the provider %s, so it is dropped", network.Provider)
		network.Manifest, network.ManifestDigest = "", ""
	default:
		p.fail(field, network.Manifest, "is for the providers calico and canal, and this one is %s; list another network's manifests in addons.manifests, with the provider none", network.Provider)
	}
}

func (p *parser) loadNetworkManifest(field string) {
	name := p.Network.Manifest
	if strings.Contains(name, "://") {
		p.fail(field, name, "must be a local file, since Keelson downloads nothing to render a cluster; fetch it first")
		return
	}
	if manifest, _, ok := p.readManifest(field, name, p.Path(name)); ok {
		manifest.Name = string(p.Network.Provider) + ".yaml"
		p.Network.Loaded = &manifest
	}
}

// stored returns the network as a cluster keeps it. The vendor's manifest may be larger than all that it can store.
func (n Network) stored() Network {
	if n.Loaded != nil {
		n.Manifest, n.ManifestDigest, n.Loaded = "", File{Content: string(n.Loaded.Data)}.Sum(), nil
	}
	return n
}
