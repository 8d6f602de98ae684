// Package outboundnode gives a node's containerd and kubelet the cluster's proxy, and its registry's CA and credentials.
package outboundnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/outbound"
)

// Dir is not among Keelson's own files, because containerd goes on needing it after an eject.
const Dir = layout.Kubernetes + "/outbound"

const (
	recordFile    = Dir + "/settings.json"
	recordVersion = 1
)

type record struct {
	Version int `json:"version"`
	outbound.Settings
}

// Node is the machine that gets the settings.
type Node struct {
	// Root holds the node's files. HostRoot shows the whole host, and is only read.
	Root, HostRoot layout.Root
	// Run runs a shell script on the host, and waits for it to succeed.
	Run func(ctx context.Context, script string) error
}

// Local is the machine on which this program runs, outside any container.
func Local() Node {
	return Node{Run: func(ctx context.Context, script string) error {
		if output, err := exec.CommandContext(ctx, "/bin/sh", "-c", script).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(output)))
		}
		return nil
	}}
}

// Installed returns the settings that a node has, which may be none.
func Installed(root layout.Root) (outbound.Settings, error) {
	data, err := os.ReadFile(root.Path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return outbound.Settings{}, nil
	} else if err != nil {
		return outbound.Settings{}, err
	}
	var r record
	if json.Unmarshal(data, &r) != nil || r.Version != recordVersion {
		return outbound.Settings{}, fmt.Errorf("%s is damaged, or not of format version %d; the checkpointer writes it again once it reaches the API", recordFile, recordVersion)
	}
	return r.Settings, nil
}

// hasAny reports whether the node has settings, or what remains of them.
func (n Node) hasAny() bool { return exists(n.Root.Path(Dir)) }

// Install gives the node these settings and no others. It restarts containerd or the kubelet only if what that reads
// has changed, which leaves every container running. A call that was cut short is finished by the next.
func (n Node) Install(ctx context.Context, s outbound.Settings) error {
	if s.IsZero() && !n.hasAny() {
		return nil
	}
	if err := durable.MkdirAll(n.Root.Path(Dir), 0o700); err != nil {
		return err
	}
	earlier, _ := Installed(n.Root) // a damaged record is replaced
	if err := n.writeKubeletLogin(earlier.Registry, s.Registry); err != nil {
		return err
	}
	data, err := json.MarshalIndent(record{recordVersion, s}, "", "  ")
	if err != nil {
		return err
	}
	if err := durable.WriteFile(n.Root.Path(recordFile), append(data, '\n'), 0o600); err != nil {
		return err
	}
	if err := errors.Join(n.setUpContainerd(ctx, s), n.restartKubelet(ctx)); err != nil || !s.IsZero() {
		return err
	}
	return durable.Remove(n.Root.Path(Dir))
}

// replace makes a file hold data, or with none removes it. A change first leaves the marker, which lasts until the
// file's reader has been restarted. Markers lie under /run, because a boot restarts everything.
func (n Node) replace(marker, file string, data []byte) error {
	file = n.Root.Path(file)
	if len(data) == 0 && !exists(file) || len(data) > 0 && holds(file, data, 0o600) {
		return nil
	}
	if err := durable.WriteFile(n.Root.Path(marker), nil, 0o644); err != nil {
		return err
	}
	if len(data) == 0 {
		return durable.Remove(file)
	}
	return durable.WriteFile(file, data, 0o600)
}

func holds(file string, data []byte, mode fs.FileMode) bool {
	return durable.Holds(file, data, mode, durable.AnyOwner)
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}
