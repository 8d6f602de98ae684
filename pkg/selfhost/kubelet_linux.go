package selfhost

import (
	"context"
	"fmt"

	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/kubelet"
)

// installKubelet adds the node's own values to the cluster's settings.
func (o *operation) installKubelet(ctx context.Context, settings kubelet.Settings) (err error) {
	if settings.Addresses, err = kubeletAddresses(o.node, len(o.want.PodRanges) > 1); err != nil {
		return err
	}
	settings.Host, settings.NodeName, settings.Zone = o.facts.KubeletHost(o.want), o.node.Name, o.node.Zone
	// Once the node runs, its settings are the ones that `apply` last gave it.
	if current, err := kubelet.SettingsFile(root).Read(); err == nil && o.finished() {
		settings.User, settings.BootImages = current.User, current.BootImages
	}
	_, err = kubelet.Install(ctx, settings)
	return err
}

func stopKubelet(ctx context.Context) error { return tellKubelet(ctx, (*host.Systemd).Stop) }

func restartKubelet(ctx context.Context) error { return tellKubelet(ctx, (*host.Systemd).Restart) }

func tellKubelet(ctx context.Context, job func(*host.Systemd, context.Context, string) error) error {
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return err
	}
	defer systemd.Close()
	return job(systemd, ctx, host.KubeletUnit)
}

func unregistered(err error) string {
	return fmt.Sprintf("the kubelet to register: %v\n  the kubelet says why in: journalctl -u kubelet", err)
}
