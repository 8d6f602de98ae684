//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/e2e/lab/internal/disk"
)

// keelsonPrograms are installed if they exist.
var keelsonPrograms = []string{"bootstrap", "checkpointer", "baton", "proxy", "controller"}

// installPrograms copies Keelson into a layer under every host's root, where no
// cut can damage it and no later build can change it.
func (l *Lab) installPrograms(from string) error {
	bin := l.path("programs", "usr", "local", "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil || from == "" {
		return err
	}
	if _, err := os.Stat(from); err != nil {
		return fmt.Errorf("Keelson's programs: %w", err)
	}
	for _, name := range keelsonPrograms {
		if err := copyProgram(filepath.Join(from, name), filepath.Join(bin, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// install creates the host's disk, and the layer of files that tell it from other hosts.
func (h *Host) install(ctx context.Context) error {
	machineID := make([]byte, 16)
	rand.Read(machineID)
	files := map[string]string{
		"etc/machine-id":  fmt.Sprintf("%x\n", machineID),
		"etc/hostname":    h.name + "\n",
		"etc/hosts":       h.hostsFile(),
		"etc/resolv.conf": "nameserver " + h.lab.gateway().String() + "\noptions timeout:1 attempts:1\n",
	}
	if h.lab.setup.Registry {
		files["etc/containerd/certs.d/_default/hosts.toml"] = fmt.Sprintf("[host.\"http://%s\"]\ncapabilities = [\"pull\", \"resolve\"]\n", h.lab.registryAddress())
	}
	for name, content := range files {
		path := h.path("identity", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	if err := os.Mkdir(h.path("mnt"), 0o755); err != nil {
		return err
	}
	return disk.Create(ctx, h.image(), filepath.Join(h.lab.setup.Seed, "disk"))
}
