package render

import (
	"fmt"

	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/pkg/config"
)

// AddonLabel is on each object of an add-on that can be switched off, and names it.
// It tells them from objects of the same names in the user's own manifests.
const AddonLabel = "keelson.dev/addon"

func autoscalerValues(cfg *config.Cluster) *assets.Autoscaler {
	a := cfg.Addons.ClusterAutoscaler
	v := &assets.Autoscaler{
		Image: cfg.Image(config.ComponentAutoscaler), Args: []string{"--cloud-provider=" + a.Provider},
		Env: map[string]string{}, CredentialsSecret: a.CredentialsSecret,
	}
	for _, group := range a.Groups() {
		v.Args = append(v.Args, fmt.Sprintf("--nodes=%d:%d:%s", group.Min, group.Max, escapeArg.Replace(group.Name)))
	}
	for name, value := range a.Variables() {
		v.Env[name] = escapeArg.Replace(value)
	}
	return v
}
