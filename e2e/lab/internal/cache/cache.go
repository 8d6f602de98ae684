// Package cache keeps directories that are slow to make, each named by a hash of what it is made from.
package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"keelson.dev/keelson/internal/flock"
)

// Cache is a directory of parts. Any number of processes may share it.
type Cache struct {
	Dir      string
	Progress io.Writer
}

// Part describes one directory of the cache.
type Part struct {
	Name string
	// Inputs is everything that the result depends on. Another part is named by its directory's base name.
	Inputs []string
	// Build fills an empty directory, which is renamed afterwards.
	Build func(dir string) error
}

// Get returns the part's directory, and builds it first if it is missing.
// A directory under its final name is always whole, and never changes.
func (c Cache) Get(ctx context.Context, p Part) (string, error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", p.Inputs))
	dir := filepath.Join(c.Dir, fmt.Sprintf("%s-%x", p.Name, sum[:6]))
	if exists(dir) {
		return dir, nil
	}
	lock, err := c.lock(ctx, p.Name)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(dir) {
		return dir, nil
	}
	if err := c.report(p.Name, func() error { return c.build(p, dir) }); err != nil {
		return "", fmt.Errorf("building %s: %w", p.Name, err)
	}
	return dir, nil
}

func (c Cache) lock(ctx context.Context, name string) (*os.File, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(c.Dir, "."+name+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	held, err := flock.Try(f)
	if err == nil && !held {
		fmt.Fprintf(c.Progress, "waiting for another process to build %s\n", name)
		err = flock.Wait(ctx, f)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (c Cache) build(p Part, dir string) error {
	partial := filepath.Join(c.Dir, "."+p.Name+".partial")
	if err := os.RemoveAll(partial); err != nil { // left by a build that was killed
		return err
	}
	defer os.RemoveAll(partial)
	if err := os.Mkdir(partial, 0o755); err != nil {
		return err
	}
	if err := p.Build(partial); err != nil {
		return err
	}
	if err := flush(partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// report runs build, and shows that it is alive: some parts take many minutes.
func (c Cache) report(name string, build func() error) error {
	fmt.Fprintf(c.Progress, "building %s\n", name)
	start := time.Now()
	done := make(chan error)
	go func() { done <- build() }()
	tick := time.NewTicker(30 * time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			fmt.Fprintf(c.Progress, "  still building %s (%s)\n", name, time.Since(start).Round(time.Second))
		case err := <-done:
			if err == nil {
				fmt.Fprintf(c.Progress, "built %s in %s\n", name, time.Since(start).Round(100*time.Millisecond))
			}
			return err
		}
	}
}

// flush makes a tree durable file by file, which leaves the rest of the machine's writes alone.
func flush(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return f.Sync()
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
