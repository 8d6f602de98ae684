package blob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/internal/durable"
)

type directory string

func (d directory) path(name string) string { return filepath.Join(string(d), name) }

func (d directory) Put(ctx context.Context, name string, content io.Reader) (int64, error) {
	return durable.Create(d.path(name), interruptible{ctx, io.NopCloser(content)})
}

func (d directory) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if info, err := os.Stat(d.path(name)); err == nil && info.IsDir() {
		return nil, &fs.PathError{Op: "open", Path: d.path(name), Err: fs.ErrNotExist}
	}
	file, err := os.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	return interruptible{ctx, file}, nil
}

func (d directory) entries() ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func (d directory) List(context.Context) ([]Object, error) {
	entries, err := d.entries()
	var objects []Object
	for _, entry := range entries {
		_, unfinished := durable.Unfinished(entry.Name())
		if info, err := os.Stat(d.path(entry.Name())); err == nil && info.Mode().IsRegular() && !unfinished {
			objects = append(objects, Object{Name: entry.Name(), Size: info.Size()})
		}
	}
	return objects, err
}

func (d directory) Delete(_ context.Context, name string) error { return durable.Remove(d.path(name)) }

func (d directory) Sweep(_ context.Context, abandoned func(string) bool) error {
	entries, err := d.entries()
	for _, entry := range entries {
		if name, unfinished := durable.Unfinished(entry.Name()); unfinished && abandoned(name) {
			err = errors.Join(err, durable.Remove(d.path(entry.Name())))
		}
	}
	return err
}

// interruptible stops reading when ctx ends.
type interruptible struct {
	ctx context.Context
	io.ReadCloser
}

func (i interruptible) Read(buffer []byte) (int, error) {
	if err := context.Cause(i.ctx); err != nil {
		return 0, err
	}
	return i.ReadCloser.Read(buffer)
}
