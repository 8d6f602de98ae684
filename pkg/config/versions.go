package config

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
)

// CleanVersion returns a component's version as a configuration spells it, or why it can have no such version.
// The API server's stands for kubernetesVersion.
func CleanVersion(component, text string) (string, error) { return versionRule(component)(text) }

func versionRule(component string) func(string) (string, error) {
	switch {
	case followsKubernetes(component):
		return kubernetesVersion
	case component == ComponentEtcd || component == ComponentEventsEtcd:
		return etcdVersion
	case isKeelson(component):
		return imageTag
	}
	return addonVersion
}

// DefaultVersions returns by Kubernetes' minor version what a component gets when a configuration names nothing.
// It is empty for those that follow Kubernetes, etcd or Keelson.
func DefaultVersions(component string) map[int]string {
	defaults := map[int]string{}
	for minor := oldestMinor; minor <= newestMinor; minor++ {
		if version := defaultVersions(minor)[component]; version != "" {
			defaults[minor] = version
		}
	}
	return defaults
}

func defaultVersions(minor int) map[string]string {
	return map[string]string{
		ComponentEtcd:       DefaultEtcdVersion,
		ComponentFlannel:    DefaultFlannelVersion,
		ComponentCoreDNS:    coreDNSVersions[minor],
		ComponentAutoscaler: autoscalerVersions[minor],
	}
}

// Tag returns an image's tag, or "".
func Tag(image string) string {
	name, _, _ := strings.Cut(path.Base(image), "@")
	_, tag, _ := strings.Cut(name, ":")
	return tag
}

// Fixed reports whether the component's image has a tag or a digest, and so stays the same whatever the version.
func (c Component) Fixed() bool { return strings.ContainsAny(path.Base(c.Image), ":@") }

const emulatedVersion = "emulated-version"

// Emulated returns the minor version of Kubernetes that a program with these arguments emulates, or "".
func Emulated(args []string) string {
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") || FlagName(arg) != emulatedVersion {
			continue
		}
		_, values, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			values = args[i+1]
		}
		for value := range strings.SplitSeq(values, ",") {
			if minor := strings.TrimPrefix(strings.TrimSpace(value), "kube="); !strings.Contains(minor, "=") {
				return minor
			}
		}
	}
	return ""
}

// WithVersion returns a copy in which a component has a version and emulates a minor one. Either may be empty.
func (c *Cluster) WithVersion(name, version, emulates string) *Cluster {
	changed, component := *c, c.Components[name]
	if !component.Fixed() {
		component.Version = version
	}
	if Emulated(component.ExtraArgs) != emulates {
		component.ExtraArgs = slices.DeleteFunc(slices.Clone(component.ExtraArgs), func(arg string) bool { return FlagName(arg) == emulatedVersion })
		if emulates != "" {
			component.ExtraArgs = append(component.ExtraArgs, "--"+emulatedVersion+"="+emulates)
		} else if len(component.ExtraArgs) == 0 {
			component.ExtraArgs = nil
		}
	}
	changed.Components = map[string]Component{}
	maps.Copy(changed.Components, c.Components)
	changed.Components[name] = component
	if reflect.ValueOf(component).IsZero() {
		delete(changed.Components, name)
	}
	return &changed
}
