package nodeimage

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
)

// SandboxImage returns the image that the runtime puts in every pod, or "" if that cannot be told.
func SandboxImage(ctx context.Context, client *cri.Client) (string, error) {
	info, err := client.Info(ctx)
	if err != nil || info.SandboxImage != "" {
		return info.SandboxImage, err
	}
	// containerd 2 does not name it over CRI, but pins it once it is there.
	images, err := client.Images(ctx)
	if err != nil {
		return "", err
	}
	for _, image := range images {
		for _, tag := range image.Tags {
			if image.Pinned && strings.Contains(tag, "/pause:") {
				return tag, nil
			}
		}
	}
	return sandboxImageIn(dumpConfig(ctx)), nil
}

// dumpConfig returns the running containerd's configuration with its defaults filled in, or "".
func dumpConfig(ctx context.Context) string {
	systemd, err := host.ConnectSystemd(ctx)
	if err != nil {
		return ""
	}
	defer systemd.Close()
	unit, err := systemd.Unit(ctx, host.ContainerdUnit)
	if err != nil || unit.PID == 0 {
		return ""
	}
	commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", unit.PID))
	if err != nil {
		return ""
	}
	var args []string
	if flag := configFlag.FindSubmatch(commandLine); flag != nil {
		args = []string{"--config", string(flag[1])}
	}
	output, _ := exec.CommandContext(ctx, fmt.Sprintf("/proc/%d/exe", unit.PID), append(args, "config", "dump")...).Output()
	return string(output)
}

var (
	configFlag = regexp.MustCompile(`\x00--?c(?:onfig)?[=\x00]([^\x00]+)`)
	// A file of the older format may show through with its own key, and then that one counts.
	sandboxKeys = []*regexp.Regexp{
		regexp.MustCompile(`(?m)^\s*sandbox_image\s*=\s*['"]([^'"]+)['"]`),
		regexp.MustCompile(`(?m)^\s*sandbox\s*=\s*['"]([^'"]+)['"]`),
	}
)

func sandboxImageIn(config string) string {
	for _, key := range sandboxKeys {
		if match := key.FindStringSubmatch(config); match != nil {
			return match[1]
		}
	}
	return ""
}
