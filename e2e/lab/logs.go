//go:build linux

package lab

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// logsScript writes a tar archive. Files come and go under it, and any of the directories may be missing.
const logsScript = `exec 2>/dev/null
journalctl --directory /var/log/journal --no-pager --output short-precise >/run/journal.log
tar -c --ignore-failed-read -C /run journal.log -C / var/log/pods run/keelson var/lib/keelson/state \
	etc/kubernetes/manifests etc/kubernetes/inactive-manifests
status=$?
rm /run/journal.log
[ $status -le 1 ]`

// SaveLogs saves each host's journal, pod logs, manifests and Keelson's state
// under dir/HOST. Of a host that is off, it saves what reached the disk.
func (l *Lab) SaveLogs(ctx context.Context, dir string) error {
	return l.locked(ctx, func(*state) error {
		err := each(l.Hosts(), func(h *Host) error { return h.saveLogs(ctx, filepath.Join(dir, h.name)) })
		switchLog, readErr := os.ReadFile(l.path("switch.log"))
		return errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, "switch.log"), switchLog, 0o644))
	})
}

func (h *Host) saveLogs(ctx context.Context, dir string) error {
	archive, err := os.Create(h.path("logs.tar"))
	if err != nil {
		return err
	}
	defer os.Remove(archive.Name())
	defer archive.Close()
	if h.On() {
		cmd := h.Command(ctx, "/bin/sh", "-c", logsScript)
		cmd.Stdout = archive
		err = cmd.Run()
	} else {
		err = h.rescue(ctx, archive, "/bin/sh", "-c", logsScript)
	}
	if err != nil {
		return err
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return extract(archive, dir)
}

// rescue runs one command on the disk of a host that is off, with no systemd and no network.
func (h *Host) rescue(ctx context.Context, output *os.File, args ...string) error {
	c, err := startChild(roleFirmware, h.lab.name+"/"+h.name, hostNamespaces, output)
	if err != nil {
		return err
	}
	defer c.close()
	if err := h.start(ctx, c, nil, args...); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = c.id.Signal(syscall.SIGKILL) })
	defer stop()
	return <-c.exited
}

// extract unpacks only regular files, and only below dir.
func extract(archive io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg {
			if err := extractFile(root, header.Name, entries); err != nil {
				return err
			}
		}
	}
}

func extractFile(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
