package config

import (
	"fmt"
	"maps"
	"slices"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// ownedKubeletFields are those that Keelson must set, each with its reason.
var ownedKubeletFields = map[string]string{
	"staticPodPath":            "the node boots from the checkpoints there",
	"staticPodURL":             "the node boots from its own disk",
	"staticPodURLHeader":       "the node boots from its own disk",
	"authentication":           "the API server must be able to reach the kubelet, and nobody else",
	"authorization":            "the API server must be able to reach the kubelet, and nobody else",
	"enableServer":             "the API server must be able to reach the kubelet",
	"port":                     "the API server must be able to reach the kubelet",
	"tlsCertFile":              "it issues the serving certificate",
	"tlsPrivateKeyFile":        "it issues the serving certificate",
	"serverTLSBootstrap":       "it issues the serving certificate",
	"rotateCertificates":       "without it the kubelet starts nothing until it has reached the API",
	"registerNode":             "the control plane's pods need a Node",
	"containerRuntimeEndpoint": "the checkpointer must use the same runtime",
	"clusterDomain":            "CoreDNS and the API's certificate use " + ClusterDomain,
	"podCIDR":                  "each node's range comes from network.podCIDRs",
}

func (p *parser) checkKubelet() {
	// The header is welcome, since people paste whole files, but it is no setting.
	header := map[string]string{"apiVersion": kubeletv1beta1.SchemeGroupVersion.String(), "kind": "KubeletConfiguration"}
	for _, key := range slices.Sorted(maps.Keys(p.Kubelet)) {
		field, value := "kubelet."+key, ""
		if _, nested := p.Kubelet[key].(map[string]any); !nested {
			value = fmt.Sprint(p.Kubelet[key])
		}
		if want, ok := header[key]; ok {
			if value != want {
				p.fail(field, value, "must be %s", want)
			}
			delete(p.Kubelet, key)
		}
		if why, owned := ownedKubeletFields[key]; owned {
			p.fail(field, value, "is set by Keelson: %s", why)
		}
		if number, ok := p.Kubelet[key].(int64); ok && number < 0 && (key == "maxPods" || key == "podsPerCore") {
			p.fail(field, value, "may not be negative")
		}
		if key == "cgroupDriver" {
			p.clean(field, &value, oneOf("systemd", "cgroupfs"))
		}
	}
}
