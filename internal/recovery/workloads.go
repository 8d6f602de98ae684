package recovery

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	etcdversion "go.etcd.io/etcd/api/v3/version"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	release "k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// OverwriteAdvice is the way on when the DaemonSets in the data cannot run.
const OverwriteAdvice = "to take the control plane from the stored configuration instead, run the same command with --overwrite"

// Objects returns what the control plane cannot do without, as the configuration has it. Add-ons are left out, since
// one that the data lacks was removed on purpose.
func Objects(cfg *config.Cluster) (objects []manifest.Object, _ error) {
	files, err := render.Manifests(cfg)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		name := ownerOf(file.Name)
		if !isOwn(name) && !slices.Contains([]string{"rbac", "policies", render.ConfigMapName, render.KubeletConfigMapName}, name) {
			continue
		}
		parsed, err := manifest.Parse(file.Name, file.Data)
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

func ownerOf(file string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(file, ".yaml"), "-files"), "-secrets")
}

// isKeelsons reports whether a DaemonSet runs one of Keelson's own programs, whose flags and rights change from build to build.
func isKeelsons(name string) bool {
	return slices.Contains([]component.Name{component.Checkpointer, component.Proxy, component.Controller}, component.Name(name))
}

// Keeps reports whether one of Objects stays as the data has it, and is only created if it is missing.
func (p Plan) Keeps(object manifest.Object, overwrite bool) bool {
	switch name := ownerOf(object.File); {
	case name == render.ConfigMapName || name == render.KubeletConfigMapName:
		return true
	case overwrite:
		return false
	default:
		return p.Keelson == "" || isOwn(name) && !isKeelsons(name)
	}
}

// rendered returns the DaemonSets and ConfigMaps among Objects.
func rendered(cfg *config.Cluster) (Cluster, error) {
	c := newCluster()
	objects, err := Objects(cfg)
	for _, object := range objects {
		switch name := object.GetName(); object.GetKind() {
		case "DaemonSet":
			c.DaemonSets[name] = new(appsv1.DaemonSet)
			err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, c.DaemonSets[name]))
		case "ConfigMap":
			c.ConfigMaps[name] = new(corev1.ConfigMap)
			err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, c.ConfigMaps[name]))
		}
	}
	return c, err
}

// fitWorkloads keeps each DaemonSet as the data has it, edits by hand included, unless it cannot run here.
// One that is deleted from the data is made again from the configuration.
func (p *Plan) fitWorkloads(c Cluster, in Input) error {
	fresh, err := rendered(in.Config)
	if err != nil {
		return err
	}
	sets := map[string]*appsv1.DaemonSet{}
	for _, name := range slices.Sorted(maps.Keys(c.DaemonSets)) {
		sets[name] = c.DaemonSets[name].DeepCopy()
		if build := rebuild(&sets[name].Spec.Template.Spec); build != "" {
			raiseGeneration(sets[name])
			p.Keelson, p.put[daemonSetsPath+name] = build, sets[name]
		}
	}
	if p.Keelson != "" {
		p.warn("the cluster ran Keelson %s, whose image this bootstrap cannot build, so it moves to %s; each worker gets that when it joins again", p.Keelson, version.Version)
	}
	for _, name := range slices.Sorted(maps.Keys(fresh.DaemonSets)) {
		switch set := sets[name]; {
		case set == nil:
			p.warn("the data has no DaemonSet %s, so it is made from the configuration", name)
		case component.Name(name).IsEtcd() && isBefore(imageOf(set), etcdversion.Version):
			p.warn("%s cannot open what the embedded etcd %s has restored, so the DaemonSet is made from the configuration", imageOf(set), etcdversion.Version)
		case in.Overwrite || p.Keelson != "" && isKeelsons(name):
		default:
			if component.Name(name).OnBootPath() && !c.hasServed(name) {
				p.warn("no pod of the present template of %s was ready when the data was saved; if it fails here, %s", name, OverwriteAdvice)
			}
			continue
		}
		sets[name] = fresh.DaemonSets[name]
		delete(p.put, daemonSetsPath+name)
		p.delete = append(append(p.delete, daemonSetsPath+name), c.History[name]...)
	}
	sources := checkpoint.Sources{ConfigMaps: maps.Clone(fresh.ConfigMaps), Secrets: c.Secrets}
	maps.Copy(sources.ConfigMaps, c.ConfigMaps)
	if in.Overwrite {
		maps.Copy(sources.ConfigMaps, fresh.ConfigMaps)
	}
	if err := errors.Join(p.takeBootPath(sets, sources), p.checkVersions(c, in.Config)); err != nil && !in.Overwrite {
		return fmt.Errorf("%w\n  %s", err, OverwriteAdvice)
	} else if err != nil {
		return err
	}
	return nil
}

func (p *Plan) takeBootPath(sets map[string]*appsv1.DaemonSet, sources checkpoint.Sources) error {
	for _, name := range component.BootPath() {
		set := sets[string(name)]
		if set == nil {
			continue
		}
		if err := checkpoint.Refuse(name, checkpoint.TemplatePod(set), nil); err != nil {
			return fmt.Errorf("no node would run the DaemonSet %s: %w", name, err)
		}
		p.Images[name] = imageOf(set)
		if image := p.Images[name]; version.IsImage(image) && image != version.Image() {
			return fmt.Errorf("the configuration pins %s to %s, which this bootstrap cannot build\n  recover with that version", name, image)
		}
		if name.IsEtcd() || !slices.Contains(component.ControlPlane(), name) {
			continue
		}
		pod, err := checkpoint.Temporary(set, sources)
		if err != nil {
			return fmt.Errorf("%s cannot start before there is an API: %w", name, err)
		}
		p.Temporary = append(p.Temporary, pod)
	}
	return nil
}

// checkVersions holds what is about to run against what wrote the data.
func (p *Plan) checkVersions(c Cluster, cfg *config.Cluster) error {
	server := p.Images[component.APIServer]
	p.Kubernetes = cfg.Version(config.ComponentAPIServer)
	if tag := releaseOf(server); tag != nil {
		p.Kubernetes = "v" + tag.String()
	}
	if _, err := config.Parse("", fmt.Appendf(nil, "{apiVersion: %s, kind: %s, kubernetesVersion: %s}", config.APIVersion, config.Kind, p.Kubernetes)); err != nil {
		return fmt.Errorf("the API server's image is %s, a version that this build does not run", server)
	}
	if etcd := p.Images[component.Etcd]; isBefore(etcd, etcdversion.Version) {
		return fmt.Errorf("%s cannot open what the embedded etcd %s has restored", etcd, etcdversion.Version)
	}
	for _, name := range []component.Name{component.ControllerManager, component.Scheduler} {
		if own := releaseOf(p.Images[name]); own != nil && isBefore(server, own.String()) {
			return fmt.Errorf("%s may not be of a later minor version than %s", p.Images[name], server)
		}
	}
	// In the middle of an upgrade, the data may be ahead of the stored configuration.
	if set := c.DaemonSets[string(component.APIServer)]; set != nil && c.hasServed(set.Name) {
		if wrote := releaseOf(imageOf(set)); wrote != nil && isBefore(server, wrote.String()) {
			return fmt.Errorf("%s has written to this data, and the earlier %s may not understand it\n  recover without --overwrite, or from a snapshot taken before the upgrade", imageOf(set), server)
		}
	}
	if stored := cfg.Image(config.ComponentAPIServer); stored != server {
		p.warn("the stored configuration asks for %s, and the DaemonSet runs %s; afterwards, finish that upgrade or edit", stored, server)
	}
	return nil
}

// hasServed reports whether a pod of a DaemonSet's present template was ready, which on the boot path means proven.
func (c Cluster) hasServed(name string) bool {
	return slices.ContainsFunc(c.Pods, func(pod Pod) bool { return pod.DaemonSet == name && pod.Template == c.Templates[name] && pod.Ready })
}

// rebuild makes a pod use this build's image and baton. It returns the other build that it named, if any.
func rebuild(spec *corev1.PodSpec) (other string) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if tag, ours := version.OfImage(containers[i].Image); ours && tag != version.Version {
				other, containers[i].Image = tag, version.Image()
			}
		}
	}
	for _, volume := range spec.Volumes {
		if source := volume.HostPath; source != nil && path.Dir(source.Path) == layout.BatonDir("") && path.Base(source.Path) != version.Version {
			other, source.Path = path.Base(source.Path), layout.BatonDir(version.Version)
		}
	}
	return other
}

// raiseGeneration does what an API server would for a changed template. A pod that has the annotation's number
// counts as up to date, whatever its hash.
func raiseGeneration(set *appsv1.DaemonSet) {
	set.Generation++
	template, _ := strconv.ParseInt(set.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64) // none counts as zero
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(template+1, 10))
}

func imageOf(set *appsv1.DaemonSet) string {
	if main := checkpoint.MainContainer(component.Name(set.Name), &set.Spec.Template.Spec); main != nil {
		return main.Image
	}
	return ""
}

// releaseOf returns the version in an image's tag, or nil if it has none.
func releaseOf(image string) *release.Version {
	name, _, _ := strings.Cut(path.Base(image), "@")
	_, tag, _ := strings.Cut(name, ":")
	parsed, err := release.ParseGeneric(tag)
	if err != nil {
		return nil
	}
	return parsed
}

// isBefore reports whether an image is known to be of an earlier minor version.
func isBefore(image, other string) bool {
	own, later := releaseOf(image), release.MustParseGeneric(other)
	return own != nil && own.LessThan(release.MajorMinor(later.Major(), later.Minor()))
}
