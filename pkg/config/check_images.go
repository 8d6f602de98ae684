package config

import (
	"errors"
	"strings"

	"keelson.dev/keelson/internal/outbound"
)

const registryPattern = `(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::[0-9]{1,5})?`

const repositoryPattern = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`

var (
	registryForm = matching(`^`+registryPattern+`(?:/`+repositoryPattern+`)*$`,
		"is not a registry such as mirror.example.com or mirror.example.com:5000/k8s, with no scheme")
	imageForm = matching(`^(?:`+registryPattern+`/)?`+repositoryPattern+`(?:/`+repositoryPattern+`)*(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?$`,
		"is not an image such as registry.example.com/name:tag")
)

func imageName(text string) (string, error) {
	if host, rest, ok := strings.Cut(text, "/"); ok {
		text = strings.ToLower(host) + "/" + rest
	}
	return imageForm(text)
}

// RegistryName returns a value of images.registry in its canonical spelling, or why it is none.
func RegistryName(text string) (string, error) {
	host, rest, _ := strings.Cut(strings.TrimSpace(text), "/")
	host = strings.ToLower(host)
	if !strings.ContainsAny(host, ".:") && host != "localhost" {
		return "", errors.New("needs a dot or a port in its host, or the runtime takes it for a user of docker.io")
	}
	return registryForm(strings.TrimRight(host+"/"+rest, "/"))
}

func (p *parser) checkImages() {
	images := &p.Images
	p.clean("images.registry", &images.Registry, RegistryName)
	if images.Registry == "" {
		if images.CA != "" {
			p.fail("images.ca", "", "is for images.registry, which is not set; a proxy's CA goes into httpProxy.ca")
		}
		if images.Credentials != nil {
			p.fail("images.credentials", "", "are for images.registry, which is not set")
		}
		return
	}
	host, _, _ := strings.Cut(images.Registry, "/")
	p.loadCA("images.ca", &images.CA)
	p.loadLogin("images.credentials", images.Credentials, func(text string) (outbound.Login, error) { return outbound.ParseRegistryLogin(text, host) })
}
