package config

import (
	"maps"
	"reflect"
	"slices"
)

var (
	pathType = oneOf("Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")
	digest   = matching(`^[0-9a-f]{64}$`, "is not a SHA-256 in hex")
)

func (p *parser) checkComponents() {
	for _, name := range slices.Sorted(maps.Keys(p.Components)) {
		component, field := p.Components[name], "components."+name
		switch {
		case p.full():
			return
		case !slices.Contains(ComponentNames(), name):
			p.fail(field, "", "is an unknown component%s", advice(name, ComponentNames()))
			continue
		case !p.Runs(name) && !reflect.ValueOf(component).IsZero():
			// A flag may have switched the component off, and a flag wins over the file.
			if name == ComponentEventsEtcd {
				p.fail(field, "", "runs only with etcd.events: true")
			} else if name != ComponentAutoscaler && p.origin.flags["etcd.placement"] == "" && p.origin.flags["network.provider"] == "" {
				p.fail(field, "", "does not run with network.provider %s and etcd.placement %s", p.Network.Provider, p.Etcd.Placement)
			}
			p.warn(field, "", "does not run in this cluster, so its settings are dropped")
			delete(p.Components, name)
		}
		p.checkArgs(field+".extraArgs", name, component.ExtraArgs)
		p.checkMounts(field, component)
		p.checkResources(field+".resources", component.Resources)
		for i, patch := range component.Patches {
			if holdsPrivateKey(string(patch.JSON())) {
				p.fail(item(field+".patches", i), "", "holds a private key, which does not belong in a manifest; use files, with secret: true")
			}
		}
	}
}

func (p *parser) checkMounts(field string, component Component) {
	names, paths := map[string]bool{}, map[string]bool{}
	claim := func(taken map[string]bool, field, value string) {
		if value != "" && taken[value] {
			p.fail(field, value, "is used twice in this component")
		}
		taken[value] = true
	}
	mountAt := func(field string, path *string) {
		p.require(field, path, absolutePath)
		claim(paths, field, *path)
		if *path == "/" {
			p.fail(field, *path, "would hide the whole image")
		}
	}
	for i := range component.ExtraVolumes {
		volume, field := &component.ExtraVolumes[i], item(field+".extraVolumes", i)
		p.require(field+".name", &volume.Name, objectName)
		claim(names, field+".name", volume.Name)
		p.require(field+".hostPath", &volume.HostPath, absolutePath)
		mountAt(field+".mountPath", &volume.MountPath)
		p.clean(field+".pathType", &volume.PathType, pathType)
	}
	for i := range component.Files {
		file, field := &component.Files[i], item(field+".files", i)
		mountAt(field+".path", &file.Path)
		p.loadFile(field, file)
	}
}

// loadFile leaves a file with its content, so that the configuration needs nothing beside it.
func (p *parser) loadFile(field string, file *File) {
	// The API server's limit on a ConfigMap or Secret.
	const maxFileSize = 1 << 20
	p.clean(field+".digest", &file.Digest, digest)
	switch {
	case file.Digest != "" && (!file.Secret || file.Content != "" || file.From != ""):
		p.fail(field+".digest", file.Digest, "stands in for a secret file's content; remove it when you give content or from")
	case file.Content != "" && file.From != "":
		p.fail(field+".from", file.From, "cannot be given together with content")
	case file.From != "":
		data, err := readFile(p.Path(file.From), maxFileSize)
		if err != nil {
			p.fail(field+".from", file.From, "%s", reason(err))
		} else if len(data) == 0 {
			p.fail(field+".from", file.From, "is empty")
		}
		file.Content, file.From = string(data), ""
	case file.Content == "" && file.Digest == "":
		p.fail(field+".content", "", "is empty; give the text in content, or a local file in from")
	}
	if len(file.Content) > maxFileSize {
		p.fail(field, file.Path, "is larger than 1 MiB; put it on the hosts and use extraVolumes")
	}
	if !file.Secret && holdsPrivateKey(file.Content) {
		p.fail(field, file.Path, "holds a private key, which does not belong in a ConfigMap; set secret: true, or keep it on the hosts and use extraVolumes")
	}
}

func (p *parser) checkResources(field string, resources Document) {
	requests, _ := resources["requests"].(map[string]any)
	limits, _ := resources["limits"].(map[string]any)
	known := oneOf("cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "hugepages-1Gi")
	for _, list := range []string{"requests", "limits"} {
		amounts, _ := resources[list].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if _, err := known(name); err != nil {
				p.fail(field+"."+list+"."+name, "", "%v", err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		requestText, _ := requests[name].(string)
		limitText, _ := limits[name].(string)
		request, _ := parseQuantity(requestText)
		if limit, err := parseQuantity(limitText); err == nil && request.Cmp(limit) > 0 {
			p.fail(field+".requests."+name, requestText, "is more than the limit, %s", limitText)
		}
	}
}
