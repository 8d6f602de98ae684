// Package store keeps checkpoints on a node's disk.
//
// Each checkpoint has a record that holds all of it. Its manifest and data files are made from that record,
// so damage to any of them can be found and mended with no API.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

const recordVersion = 1

// Store is the checkpoints of the node under Root.
type Store struct{ Root layout.Root }

// Key names a checkpoint's static pod.
type Key struct{ Namespace, Name string }

// KeyOf returns a checkpoint's key.
func KeyOf(c checkpoint.Checkpoint) Key { return Key{c.Namespace, c.Name} }

// BootPathKey returns the key of one revision of a component.
func BootPathKey(name component.Name, revision string) Key {
	return Key{component.Namespace, checkpoint.BootPathName(name, revision)}
}

// Revision returns the key's revision if it is a checkpoint of the component.
func (k Key) Revision(name component.Name) (string, bool) {
	revision, found := strings.CutPrefix(k.Name, checkpoint.BootPathName(name, ""))
	return revision, found && k.Namespace == component.Namespace && checkpoint.IsRevision(revision)
}

// fileName joins with an underscore, which neither part can contain.
func (k Key) fileName(suffix string) string { return k.Namespace + "_" + k.Name + suffix }

type record struct {
	Version    int             `json:"version"`
	SHA256     string          `json:"sha256"`
	Checkpoint json.RawMessage `json:"checkpoint"`
}

func (s Store) recordPath(key Key) string { return s.Root.Path(layout.Records, key.fileName(".json")) }

// Save writes a checkpoint's record, and nothing else.
func (s Store) Save(c checkpoint.Checkpoint) error {
	content, err := json.Marshal(c)
	if err != nil {
		return err
	}
	data, err := json.Marshal(record{Version: recordVersion, SHA256: baton.Digest(content), Checkpoint: content})
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(s.Root.Path(layout.Records), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(s.recordPath(KeyOf(c)), data, 0o600)
}

// Load reads a record. It never returns part of one.
func (s Store) Load(key Key) (checkpoint.Checkpoint, error) {
	var c checkpoint.Checkpoint
	var stored record
	path := s.recordPath(key)
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return c, err
	case json.Unmarshal(data, &stored) != nil || baton.Digest(stored.Checkpoint) != stored.SHA256:
		return c, fmt.Errorf("%s is damaged", path)
	case stored.Version != recordVersion:
		return c, fmt.Errorf("%s has format version %d, and this build reads version %d", path, stored.Version, recordVersion)
	}
	err = json.Unmarshal(stored.Checkpoint, &c)
	return c, err
}

// List returns the key of every record.
func (s Store) List() ([]Key, error) {
	entries, err := os.ReadDir(s.Root.Path(layout.Records))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var keys []Key
	for _, entry := range entries {
		base, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if namespace, name, found := strings.Cut(base, "_"); found && isRecord && !strings.HasPrefix(base, ".") {
			keys = append(keys, Key{namespace, name})
		}
	}
	return keys, err
}

// Remove deletes a checkpoint: first what names the data, then the data, and last the record by which
// an interrupted removal is found again.
func (s Store) Remove(key Key) error {
	paths := []string{s.ManifestPath(key, true), s.ManifestPath(key, false)}
	for _, base := range dataDirs {
		paths = append(paths, s.Root.Path(base, key.Namespace, key.Name))
	}
	// A write that a power cut interrupted leaves a temporary file, which may hold values from Secrets.
	for _, path := range []string{paths[0], paths[1], s.recordPath(key)} {
		leftovers, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".[0-9]*"))
		paths = append(paths, leftovers...)
	}
	for _, path := range append(paths, s.recordPath(key)) {
		if err := durable.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// ManifestPath returns where a checkpoint's manifest is while it is active, or inactive.
func (s Store) ManifestPath(key Key, active bool) string {
	dir := layout.InactiveManifests
	if active {
		dir = layout.Manifests
	}
	return filepath.Join(s.Root.Path(dir), key.fileName(".yaml"))
}

// Pod returns a checkpoint's static pod from its record, or from its manifest if the record is damaged.
// It returns nil if neither can be read.
func (s Store) Pod(key Key) *corev1.Pod {
	c, err := s.Load(key)
	if err != nil {
		c.Manifest, _ = os.ReadFile(s.ManifestPath(key, true))
	}
	if pod, err := c.Pod(); err == nil && pod.Name == key.Name {
		return pod
	}
	return nil
}
