package kubelet

import (
	"context"
	"os"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
)

// staleMarker exists from just before a file changes until the kubelet has been restarted.
// It lies under /run because a boot restarts the kubelet too.
const staleMarker = layout.Run + "/kubelet.stale"

type services interface {
	Unit(ctx context.Context, name string) (host.Unit, error)
	Enable(ctx context.Context, name string) (changed bool, err error)
	Reload(ctx context.Context) error
	Restart(ctx context.Context, name string) error
}

// Install makes the kubelet run with these settings, now and at every boot. Its credentials must be in place.
// A kubelet that already runs with them is left alone.
func Install(ctx context.Context, s Settings) (changed bool, err error) {
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return false, err
	}
	defer systemd.Close()
	if changed, err = install(ctx, "", systemd, s); err != nil {
		return changed, err
	}
	// The package may have been unpacked seconds ago.
	return changed, host.SyncFilesystem(s.Host.Program)
}

func install(ctx context.Context, root layout.Root, systemd services, s Settings) (changed bool, err error) {
	if err := writeFiles(root, s); err != nil {
		return false, err
	}
	for _, name := range []string{host.ContainerdUnit, host.KubeletUnit} {
		enabled, err := systemd.Enable(ctx, name)
		if err != nil {
			return changed, err
		}
		changed = changed || enabled
	}
	unit, err := systemd.Unit(ctx, host.KubeletUnit)
	if err != nil {
		return changed, err
	}
	if _, err := os.Stat(root.Path(staleMarker)); os.IsNotExist(err) && unit.Running() {
		return changed, nil
	}
	if err := systemd.Reload(ctx); err != nil {
		return true, err
	}
	if err := systemd.Restart(ctx, host.KubeletUnit); err != nil {
		return true, err
	}
	return true, durable.Remove(root.Path(staleMarker))
}

func writeFiles(root layout.Root, s Settings) error {
	config, err := Config(s)
	if err != nil {
		return err
	}
	dropIn, err := DropIn(s)
	if err != nil {
		return err
	}
	if err := SettingsFile(root).Write(s); err != nil {
		return err
	}
	// The kubelet watches the directory only if it exists. Otherwise it would notice a manifest seconds late.
	if err := durable.MkdirAll(root.Path(layout.Manifests), 0o755); err != nil {
		return err
	}
	for _, file := range []struct {
		path string
		data []byte
	}{{root.Path(layout.KubeletConfig), config}, {root.Path(DropInPath), dropIn}} {
		if durable.Holds(file.path, file.data, 0o644, durable.AnyOwner) {
			continue
		}
		if err := durable.WriteFile(root.Path(staleMarker), nil, 0o644); err != nil {
			return err
		}
		if err := durable.WriteFile(file.path, file.data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
