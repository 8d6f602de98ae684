// Package kube connects to the Kubernetes API.
package kube

import (
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/internal/version"
)

// Config reads one kubeconfig.
func Config(path string) (*rest.Config, error) {
	return ConfigFrom(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path})
}

// ConfigFrom reads the kubeconfigs that the rules name.
func ConfigFrom(rules *clientcmd.ClientConfigLoadingRules) (*rest.Config, error) {
	raw, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*raw, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return Tuned(config), nil
}

// InCluster returns the configuration of the pod's service account.
func InCluster() (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	return Tuned(config), nil
}

// Tuned gives credentials the settings that every client of the API has. It changes config.
func Tuned(config *rest.Config) *rest.Config {
	// Cluster traffic ignores HTTPS_PROXY. A proxy that the kubeconfig itself names still counts.
	if config.Proxy == nil {
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
	config.UserAgent = "keelson/" + version.Version
	config.QPS, config.Burst = 100, 200
	config.WarningHandler = rest.NoWarnings{}
	return config
}
