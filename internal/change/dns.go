package change

import (
	"context"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/dnssettings"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/pkg/config"
)

// planDNS says what api.dns leaves to the user, and checks that its credentials will be there.
func (p *Plan) planDNS(ctx context.Context, running *config.Cluster, secrets []corev1.Secret, cluster status.Cluster) {
	was, _ := dnssettings.Of(running)
	now, _ := dnssettings.Of(p.config)
	if was.Provider != "" && was.Provider != dnsrecords.Manual && was.Provider != now.Provider {
		p.note("what %s holds for %s stays as it is, and no longer follows the cluster; so does the TXT record %s",
			was.Provider, was.Name, dnsrecords.ClaimName(was.Name))
	}
	if now.Provider == dnsrecords.Manual {
		cluster.DNS = status.DNS{Settings: now, Lookup: survey.LookUp(ctx, net.DefaultResolver, now)}
		for _, warning := range cluster.DNSWarnings() {
			p.Warnings = append(p.Warnings, warning.Message)
		}
	}
	if now.Secret != "" && !hasSecret(secrets, now.Secret) {
		p.warn("api.dns: no record is made or changed until the Secret %s/%s exists", component.Namespace, now.Secret)
	}
	digest := credentialsDigest(p.config)
	if digest == "" || slices.ContainsFunc(secrets, func(s corev1.Secret) bool {
		return fileOwner(s.Name) == config.ComponentController && baton.Digest(s.Data["content"]) == digest
	}) {
		return
	}
	p.lacksSecret(digest == credentialsDigest(running), "api.dns.credentials: no Secret holds them with that digest; give their text in content or from")
}

func credentialsDigest(cfg *config.Cluster) string {
	if cfg.API.DNS == nil || cfg.API.DNS.Credentials == nil {
		return ""
	}
	return cfg.API.DNS.Credentials.Digest
}
