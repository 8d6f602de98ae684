package standby

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/store"
)

// load finds the checkpoints that are on disk, bootkube's included.
func (l *Loop) load() error {
	for _, dir := range []string{layout.Manifests, layout.InactiveManifests} {
		files, _ := filepath.Glob(l.Store.Root.Path(dir, "*.json")) // it fails only for a bad pattern
		for _, file := range files {
			if err := l.adopt(file, dir == layout.Manifests); err != nil {
				slog.Error("cannot take over bootkube's checkpoint", "file", file, "error", err)
			}
		}
	}
	keys, err := l.Store.List()
	if err != nil {
		return err
	}
	l.entries = map[store.Key]*entry{}
	for _, key := range keys {
		if reserved(key) {
			continue
		}
		e := &entry{state: Inactive}
		if _, err := os.Stat(l.Store.ManifestPath(key, true)); err == nil {
			e.state = Active
		}
		c, err := l.Store.Load(key)
		if err != nil {
			slog.Warn("making a record again from the checkpoint's files", "error", err)
			c, err = l.fromFiles(l.Store.ManifestPath(key, e.state == Active))
		}
		if err == nil && c.Component != "" {
			continue
		}
		// With neither record nor files the entry stays empty, until its parent replaces it or goes.
		if err == nil && store.KeyOf(c) == key {
			_ = e.hold(&c)
		}
		l.entries[key] = e
	}
	return nil
}

// adopt turns a manifest of bootkube's into a checkpoint with a record. It leaves any other file alone.
func (l *Loop) adopt(file string, active bool) error {
	c, err := l.fromFiles(file)
	key := store.KeyOf(c)
	if errors.Is(err, errNoCheckpoint) || err == nil && (reserved(key) || filepath.Base(file) != key.Namespace+"-"+key.Name+".json") {
		return nil
	}
	if err != nil {
		return err
	}
	// bootkube keeps an active checkpoint in both directories, and the active one has been seen first.
	if _, err := l.Store.Load(key); err != nil || active {
		if err := l.Store.Save(c); err != nil {
			return err
		}
		if err := l.Store.Install(c, active); err != nil {
			return err
		}
		slog.Info("took over bootkube's checkpoint", "namespace", key.Namespace, "pod", key.Name)
	}
	return durable.Remove(file)
}

var errNoCheckpoint = errors.New("not a checkpoint's manifest")

// fromFiles reads a checkpoint back from its manifest and the data directories that it mounts.
func (l *Loop) fromFiles(manifest string) (checkpoint.Checkpoint, error) {
	data, err := os.ReadFile(manifest)
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	c := checkpoint.Checkpoint{Manifest: data}
	pod, err := c.Pod()
	if err != nil || pod.Namespace == "" || pod.Name == "" || pod.Annotations[checkpoint.ParentAnnotation] != pod.Name {
		return c, fmt.Errorf("%s is %w", manifest, errNoCheckpoint)
	}
	c.Namespace, c.Name = pod.Namespace, pod.Name
	for _, volume := range pod.Spec.Volumes {
		for _, base := range []string{layout.CheckpointSecrets, layout.CheckpointConfigMaps} {
			if volume.HostPath == nil || !strings.HasPrefix(path.Clean(volume.HostPath.Path), path.Join(base, c.Namespace, c.Name)+"/") {
				continue
			}
			dir := path.Clean(volume.HostPath.Path)
			files, err := filesIn(l.Store.Root.Path(dir))
			if err != nil {
				return c, err
			}
			c.Volumes = append(c.Volumes, checkpoint.Volume{Dir: dir, Files: files})
		}
	}
	return c, nil
}

func filesIn(dir string) ([]checkpoint.File, error) {
	var files []checkpoint.File
	tree := os.DirFS(dir)
	err := fs.WalkDir(tree, ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || !found.Type().IsRegular() {
			return err
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		file := checkpoint.File{Path: name, Mode: info.Mode().Perm()}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			file.UID, file.GID = int(stat.Uid), int(stat.Gid)
		}
		file.Data, err = fs.ReadFile(tree, name)
		files = append(files, file)
		return err
	})
	return files, err
}
