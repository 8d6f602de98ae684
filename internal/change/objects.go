package change

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// object is a rendered object.
type object struct {
	manifest.Object
	// secret is set when the file that it came from must stay out of diffs.
	secret bool
	// addon is set for the user's own objects, of which the cluster stores no earlier manifest.
	addon bool
}

// objectsOf renders a configuration for a cluster that runs the given build of Keelson, in the order of writing.
func objectsOf(cfg *config.Cluster, build string) ([]object, error) {
	return objectsDuring(cfg, upgrade.Rebuild{From: build})
}

// objectsDuring is objectsOf for a cluster whose components may be of different builds.
func objectsDuring(cfg *config.Cluster, builds upgrade.Rebuild) ([]object, error) {
	files, err := render.Manifests(cfg)
	if err != nil {
		return nil, err
	}
	var parsed []manifest.Object
	secret := map[string]bool{}
	for _, file := range files {
		found, err := manifest.Parse(file.Name, file.Data)
		if err != nil {
			return nil, err
		}
		parsed, secret[file.Name] = append(parsed, found...), file.Secret
	}
	manifest.Sort(parsed)
	objects := make([]object, len(parsed))
	for i, one := range parsed {
		replaceValues(one.Object["spec"], pinsOf(cfg, builds.Of(one.GetName())))
		addon := slices.ContainsFunc(cfg.Addons.Loaded, func(m config.Manifest) bool { return m.Name == one.File })
		objects[i] = object{one, secret[one.File], addon || isVendors(cfg, one.File)}
	}
	return objects, nil
}

// pinsOf maps this build's images and baton to another's. Nodes have only those of the build that they run.
func pinsOf(cfg *config.Cluster, build string) map[string]string {
	pins := map[string]string{layout.BatonDir(version.Version): layout.BatonDir(build)}
	for _, image := range []string{version.Image(), cfg.Image(config.ComponentCheckpointer), cfg.Image(config.ComponentProxy), cfg.Image(config.ComponentController)} {
		if repository, isOurs := strings.CutSuffix(image, ":"+version.Version); isOurs {
			pins[image] = repository + ":" + build
		}
	}
	return pins
}

func replaceValues(value any, replacements map[string]string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			replaceValues(item, replacements)
		}
	case map[string]any:
		for key, inner := range value {
			if text, isText := inner.(string); isText && replacements[text] != "" {
				value[key] = replacements[text]
			}
			replaceValues(inner, replacements)
		}
	}
}

// Build returns the build of Keelson that a cluster runs. It goes by the majority, so that one edited
// DaemonSet does not decide, and it counts checkpoints, which outlast deleted DaemonSets.
func Build(c status.Cluster) string {
	votes := map[string]int{}
	count := func(spec corev1.PodSpec) {
		if build := batonOf(spec); build != "" {
			votes[build]++
		}
	}
	for _, daemonSet := range c.DaemonSets {
		count(daemonSet.Spec.Template.Spec)
	}
	for _, pod := range c.Pods {
		count(pod.Spec)
	}
	build := version.Version
	for _, candidate := range slices.Sorted(maps.Keys(votes)) {
		if votes[candidate] > votes[build] {
			build = candidate
		}
	}
	return build
}

// batonOf returns the build whose baton a pod mounts, or "".
func batonOf(spec corev1.PodSpec) string {
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil && path.Dir(volume.HostPath.Path) == layout.BatonDir("") {
			return path.Base(volume.HostPath.Path)
		}
	}
	return ""
}

// isRecord reports whether the object stores the configuration, and so is written last.
func (o object) isRecord() bool {
	return o.GetKind() == "ConfigMap" && o.GetNamespace() == component.Namespace &&
		(o.GetName() == render.ConfigMapName || o.GetName() == render.KubeletConfigMapName)
}

func (o object) isWorkload() bool { return o.GetKind() == "DaemonSet" || o.GetKind() == "Deployment" }

// component returns the component whose pods change with the object, or "".
func (o object) component() string {
	switch {
	case o.GetNamespace() != component.Namespace, o.addon && o.GetName() == config.ComponentAutoscaler:
	case o.isWorkload() && slices.Contains(config.ComponentNames(), o.GetName()):
		return o.GetName()
	case o.GetKind() == "ConfigMap" || o.GetKind() == "Secret":
		return fileOwner(o.GetName())
	}
	return ""
}

var fileName = regexp.MustCompile(`^(.+)-file-[0-9a-f]{10}$`)

// fileOwner returns the component to which a Secret or ConfigMap of this name delivers one of its files, or "".
func fileOwner(name string) string {
	if match := fileName.FindStringSubmatch(name); match != nil && slices.Contains(config.ComponentNames(), match[1]) {
		return match[1]
	}
	return ""
}

// volumes returns those of a workload's pod template.
func (o object) volumes() []corev1.Volume { return o.podSpec().Volumes }

func (o object) podSpec() corev1.PodSpec {
	var spec corev1.PodSpec
	content, _, _ := unstructured.NestedMap(o.Unstructured.Object, "spec", "template", "spec")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &spec) // the API server has accepted it
	return spec
}
