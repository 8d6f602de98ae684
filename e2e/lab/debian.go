//go:build linux

package lab

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/e2e/lab/internal/upstream"
)

// InstallPackages installs Debian's packages on the host, which starts their services. The machine downloads them
// into the cache. A dependency on a virtual package is not followed, so name one that provides it.
func (h *Host) InstallPackages(ctx context.Context, packages ...string) error {
	const dir = "/var/tmp/packages/"
	c, err := openCache(Options{})
	if err != nil {
		return err
	}
	archives, err := upstream.DebianArchives(ctx, c, packages)
	if err != nil {
		return err
	}
	installed, err := h.Run(ctx, "dpkg-query", "--show", "--showformat", "${Package} ")
	if err != nil {
		return err
	}
	command := []string{"env", "DEBIAN_FRONTEND=noninteractive", "dpkg", "--install"}
	for _, archive := range archives {
		if name, _, _ := strings.Cut(filepath.Base(archive), "_"); !slices.Contains(strings.Fields(installed), name) {
			content, err := os.ReadFile(archive)
			if err != nil {
				return err
			}
			if err := h.WriteFile(ctx, dir+name+".deb", content, 0o644); err != nil {
				return err
			}
			command = append(command, dir+name+".deb")
		}
	}
	_, err = h.Run(ctx, command...)
	return err
}
