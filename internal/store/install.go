package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

const manifestMode = 0o600

var dataDirs = []string{layout.CheckpointSecrets, layout.CheckpointConfigMaps}

// Install makes the node's files match a checkpoint, data before the manifest that names it.
// It writes nothing when they already do.
func (s Store) Install(c checkpoint.Checkpoint, active bool) error {
	for _, volume := range c.Volumes {
		if err := s.installVolume(volume); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(s.ManifestPath(KeyOf(c), active), c.Manifest, manifestMode); err != nil {
		return err
	}
	if err := durable.Remove(s.ManifestPath(KeyOf(c), !active)); err != nil {
		return err
	}
	for _, path := range s.strays(c) {
		if err := durable.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func (s Store) installVolume(volume checkpoint.Volume) error {
	// Files keep the modes that the pod asked for, so it is the top directory that keeps the host's users out.
	for _, base := range dataDirs {
		if err := durable.MkdirAll(s.Root.Path(base), 0o700); err != nil {
			return err
		}
	}
	if err := s.clearWay(volume); err != nil {
		return err
	}
	if err := durable.MkdirAll(s.Root.Path(volume.Dir), 0o755); err != nil {
		return err
	}
	for _, file := range volume.Files {
		if err := durable.WriteFileAs(s.Root.Path(volume.Dir, file.Path), file.Data, file.Mode, ownerOf(file)); err != nil {
			return err
		}
	}
	return nil
}

// clearWay removes a file where the volume needs a directory, and a directory where it needs a file.
func (s Store) clearWay(volume checkpoint.Volume) error {
	isDir := map[string]bool{".": true}
	for _, file := range volume.Files {
		isDir[file.Path] = false
		for dir := filepath.Dir(file.Path); !isDir[dir]; dir = filepath.Dir(dir) {
			isDir[dir] = true
		}
	}
	for name, wantDir := range isDir {
		path := s.Root.Path(volume.Dir, name)
		if info, err := os.Lstat(path); err == nil && info.IsDir() != wantDir {
			if err := durable.Remove(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// ownerOf leaves root's files to whoever runs, which is root except in tests.
func ownerOf(file checkpoint.File) durable.Owner {
	if os.Geteuid() != 0 {
		return durable.AnyOwner
	}
	return durable.Owner{UID: file.UID, GID: file.GID}
}

// Damaged returns the checkpoint's files that are missing or not as its record has them.
func (s Store) Damaged(c checkpoint.Checkpoint, active bool) []string {
	var damaged []string
	if path := s.ManifestPath(KeyOf(c), active); !durable.Holds(path, c.Manifest, manifestMode, durable.AnyOwner) {
		damaged = append(damaged, path)
	}
	for _, volume := range c.Volumes {
		// The kubelet refuses to mount a missing directory, even one that would be empty.
		if _, err := os.Stat(s.Root.Path(volume.Dir)); err != nil && len(volume.Files) == 0 {
			damaged = append(damaged, s.Root.Path(volume.Dir))
		}
		for _, file := range volume.Files {
			if path := s.Root.Path(volume.Dir, file.Path); !durable.Holds(path, file.Data, file.Mode, ownerOf(file)) {
				damaged = append(damaged, path)
			}
		}
	}
	return damaged
}

// strays returns what lies in a checkpoint's data directories without being part of it, such as a removed key.
func (s Store) strays(c checkpoint.Checkpoint) []string {
	var wanted, strays []string
	for _, volume := range c.Volumes {
		wanted = append(wanted, s.Root.Path(volume.Dir))
		for _, file := range volume.Files {
			wanted = append(wanted, s.Root.Path(volume.Dir, file.Path))
		}
	}
	for _, base := range dataDirs {
		_ = filepath.WalkDir(s.Root.Path(base, c.Namespace, c.Name), func(path string, entry fs.DirEntry, err error) error {
			needed := func(want string) bool { return want == path || strings.HasPrefix(want, path+"/") }
			if errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(wanted, needed) {
				return nil
			}
			strays = append(strays, path)
			if entry != nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	}
	return strays
}
