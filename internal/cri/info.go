package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The cgroup drivers, as the kubelet's configuration spells them.
const (
	CgroupSystemd = "systemd"
	CgroupFS      = "cgroupfs"
)

// Info describes the runtime. A field that the runtime does not reveal is empty.
type Info struct {
	Name, Version string
	CgroupDriver  string
	// SandboxImage is empty for containerd 2, which keeps it out of its status.
	SandboxImage string
	CNIBinDirs   []string
	CNIConfDir   string
	// SELinux reports whether the runtime labels and confines containers.
	SELinux bool
}

// Info asks the runtime what it is and how it is configured.
func (c *Client) Info(ctx context.Context) (Info, error) {
	version, err := c.runtime.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return Info{}, err
	}
	status, err := c.runtime.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return Info{}, fmt.Errorf("runtime status: %w", err)
	}
	info := parseConfig(status.GetInfo()["config"])
	info.Name, info.Version = version.GetRuntimeName(), version.GetRuntimeVersion()

	config, err := c.runtime.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{})
	switch {
	case errors.Is(err, ErrNoCRI): // containerd 1.7 lacks this call
	case err != nil:
		return Info{}, fmt.Errorf("runtime configuration: %w", err)
	case config.GetLinux() == nil:
	case config.GetLinux().GetCgroupDriver() == runtimeapi.CgroupDriver_SYSTEMD:
		info.CgroupDriver = CgroupSystemd
	default:
		info.CgroupDriver = CgroupFS
	}
	return info, nil
}

// parseConfig reads the configuration in containerd's verbose status, which no standard describes.
func parseConfig(text string) Info {
	var config struct {
		SandboxImage  string
		EnableSelinux bool
		CNI           struct {
			BinDir, ConfDir string
			BinDirs         []string
		}
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	if json.Unmarshal([]byte(text), &config) != nil {
		return Info{}
	}
	info := Info{
		SandboxImage: config.SandboxImage,
		CNIBinDirs:   config.CNI.BinDirs,
		CNIConfDir:   config.CNI.ConfDir,
		SELinux:      config.EnableSelinux,
	}
	if len(info.CNIBinDirs) == 0 && config.CNI.BinDir != "" {
		info.CNIBinDirs = []string{config.CNI.BinDir}
	}
	if runtime, ok := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; ok {
		info.CgroupDriver = CgroupFS
		if runtime.Options.SystemdCgroup {
			info.CgroupDriver = CgroupSystemd
		}
	}
	return info
}
