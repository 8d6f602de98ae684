// Package assets holds the cluster's manifests as templates.
package assets

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"text/template"

	"keelson.dev/keelson/internal/component"
)

//go:embed manifests
var files embed.FS

// Values is all that the templates take from a cluster's configuration.
type Values struct {
	ClusterName string
	// BatonDir is the host directory that holds baton.
	BatonDir string
	Images   Images
	// PodCIDRs and ServiceCIDRs are comma-separated, the primary family first.
	PodCIDRs, ServiceCIDRs string
	// PodCIDRv4 and PodCIDRv6 are empty for a family that the cluster does not have.
	PodCIDRv4, PodCIDRv6 string
	DNSAddress           string
	// IPv6First means that the nodes' own addresses are IPv6 ones.
	IPv6First bool
	// EtcdServers is empty unless etcd is external.
	EtcdServers string
	// DedicatedEtcd means that masters have no member, and Events that there is a second etcd for those.
	DedicatedEtcd, Events bool
	CloudProvider         string
	Autoscaler            *Autoscaler
	// OwnAuditPolicy and OwnAuditLog leave out Keelson's, because the user has given another.
	OwnAuditPolicy, OwnAuditLog bool
}

// Autoscaler is what the cluster-autoscaler's template takes. Args and Env are as the kubelet is to get them.
type Autoscaler struct {
	Image, CredentialsSecret string
	Args                     []string
	Env                      map[string]string
}

// Images names each program's image.
type Images struct {
	Keelson, Etcd, APIServer, ControllerManager, Scheduler, KubeProxy, Flannel, CoreDNS string
}

// Render fills in one template, such as "etcd.yaml". The result may hold several YAML documents.
func Render(name string, values Values) ([]byte, error) {
	parsed, err := template.New(name).Funcs(template.FuncMap{
		"quote":         quote,
		"readinessPort": func(name string) int { return component.Name(name).ReadinessPort() },
	}).ParseFS(files, "manifests/"+name, "manifests/*.tmpl")
	if err != nil {
		return nil, err
	}
	values.Autoscaler = cmp.Or(values.Autoscaler, &Autoscaler{})
	var out bytes.Buffer
	if err := parsed.Execute(&out, values); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// quote joins its parts into one YAML string, so that no value can be read as anything but text.
func quote(parts ...string) (string, error) {
	var text string
	for _, part := range parts {
		text += part
	}
	quoted, err := json.Marshal(text)
	return string(quoted), err
}
