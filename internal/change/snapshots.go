package change

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/pkg/config"
)

// planSnapshots says what a change of snapshots leaves to the user.
func (p *Plan) planSnapshots(running *config.Cluster, secrets []corev1.Secret) {
	was, now := running.Snapshots, p.config.Snapshots
	switch {
	case was == nil:
	case now == nil || now.Destination != was.Destination || now.Endpoint != was.Endpoint:
		p.note("the snapshots in %s stay there, and are no longer pruned", was.Destination)
	case slices.ContainsFunc(was.Recipients, func(key string) bool { return !slices.Contains(now.Recipients, key) }):
		p.note("the snapshots that exist stay encrypted to the earlier recipients, so keep their keys")
	}
	if now != nil && now.CredentialsSecret != "" && !hasSecret(secrets, now.CredentialsSecret) {
		p.warn("snapshots: none is taken until the Secret %s/%s exists, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
			component.Namespace, now.CredentialsSecret)
	}
}
