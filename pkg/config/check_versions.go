package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

type release struct {
	major, minor int
	// text has no leading "v".
	text string
}

var (
	releasePattern = regexp.MustCompile(`^[vV]?((0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})\.(?:0|[1-9]\d{0,3})(?:-[0-9A-Za-z.-]{1,64})?)$`)
	imageTag       = matching(`^\w[\w.-]{0,127}$`, "is not an image tag")
)

func parseRelease(text string) (release, bool) {
	match := releasePattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return release{}, false
	}
	major, _ := strconv.Atoi(match[2])
	minor, _ := strconv.Atoi(match[3])
	return release{major, minor, match[1]}, true
}

func kubernetesVersion(text string) (string, error) {
	r, ok := parseRelease(text)
	if !ok {
		return "", fmt.Errorf("is not a whole version such as %s; this release runs 1.%d to 1.%d", DefaultKubernetesVersion, oldestMinor, newestMinor)
	}
	if r.major != 1 || r.minor < oldestMinor || r.minor > newestMinor {
		return "", fmt.Errorf("is outside the versions that this release runs, 1.%d to 1.%d", oldestMinor, newestMinor)
	}
	return "v" + r.text, nil
}

func etcdVersion(text string) (string, error) {
	r, ok := parseRelease(text)
	if !ok {
		return "", errors.New("is not an etcd image's tag such as " + DefaultEtcdVersion)
	}
	if r.major != 3 || r.minor < embeddedEtcdMinor {
		return "", fmt.Errorf("cannot open the data of the embedded etcd, which needs 3.%d or a later 3.x", embeddedEtcdMinor)
	}
	// Registries differ on the "v", so the tag stays as it was typed.
	return strings.TrimSpace(text), nil
}

// addonVersion adds the "v" that CoreDNS's and flannel's tags have.
func addonVersion(text string) (string, error) {
	if r, ok := parseRelease(text); ok {
		return "v" + r.text, nil
	}
	return imageTag(text)
}

func (p *parser) checkVersions() {
	p.clean("kubernetesVersion", &p.KubernetesVersion, kubernetesVersion)
	for _, name := range ComponentNames() {
		component, ok := p.Components[name]
		if !ok {
			continue
		}
		canonical := versionRule(name)
		field := "components." + name
		p.clean(field+".version", &component.Version, canonical)
		p.clean(field+".image", &component.Image, imageName)
		p.Components[name] = component
		// A tag in the image is the version that will run, so the same limits hold for it.
		if tag := versionTag(component.Image); tag != "" {
			if _, err := canonical(tag); err != nil {
				p.fail(field+".image", component.Image, "%v", err)
			}
		}
	}
	p.checkSkew()
}

// versionTag returns an image's tag if that names a version, or else "".
func versionTag(image string) string {
	// A tag cannot hold a version's "+", so builds follow a "_".
	tag, _, _ := strings.Cut(Tag(image), "_")
	if _, ok := parseRelease(tag); !ok {
		return ""
	}
	return tag
}

// pin returns the version that a component will run, with the field that pins it and its value, if any does.
func (p *parser) pin(name string) (version, field, value string) {
	component := p.Components[name]
	if tag := versionTag(component.Image); tag != "" {
		return tag, "components." + name + ".image", component.Image
	}
	return p.Version(name), "components." + name + ".version", component.Version
}

// checkSkew applies upstream's version skew policy to pinned components.
func (p *parser) checkSkew() {
	version, field, value := p.pin(ComponentAPIServer)
	server, ok := parseRelease(version)
	if !ok {
		return
	}
	if cluster, ok := parseRelease(p.KubernetesVersion); ok && cluster.minor != server.minor {
		p.fail(field, value, "must be of the same minor version as kubernetesVersion, %s", p.KubernetesVersion)
		return
	}
	for _, rule := range []struct {
		component string
		lag       int
	}{{ComponentControllerManager, 1}, {ComponentScheduler, 1}, {ComponentKubeProxy, 3}} {
		version, field, value := p.pin(rule.component)
		r, ok := parseRelease(version)
		if !ok || r.minor <= server.minor && r.minor >= server.minor-rule.lag {
			continue
		}
		p.fail(field, value,
			"%s %s cannot work with kube-apiserver %s: it may not be newer, nor more than %d minor behind",
			rule.component, r.text, server.text, rule.lag)
	}
}
