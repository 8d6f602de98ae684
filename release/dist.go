package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"keelson.dev/keelson/internal/filesum"
)

// dist writes every platform's files into dir, and SHA256SUMS for them last.
func (r release) dist(ctx context.Context, platforms []platform, dir string) error {
	if runtime.GOOS != "linux" {
		return errors.New("a release is made on Linux, since only that bootstrap has every command for the manual pages")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var files []string
	for _, p := range platforms {
		made, err := r.pack(ctx, p, dir)
		if err != nil {
			return err
		}
		files = append(files, made...)
	}
	return generate(filepath.Join(dir, "SHA256SUMS"), func(w io.Writer) error {
		for _, file := range slices.Sorted(slices.Values(files)) {
			sum, err := filesum.SHA256(file)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(io.MultiWriter(w, os.Stdout), "%s  %s\n", sum, filepath.Base(file)); err != nil {
				return err
			}
		}
		return nil
	})
}

// pack makes one platform's files, and returns their paths.
func (r release) pack(ctx context.Context, p platform, dir string) ([]string, error) {
	work, err := os.MkdirTemp("", "keelson-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	name := fmt.Sprintf("keelson-%s-%s-%s", r.version, p.os, p.arch)
	tree, base := filepath.Join(work, name), filepath.Join(dir, name)
	if err := r.tree(ctx, p, tree); err != nil {
		return nil, err
	}
	files := []string{base + ".tar.gz"}
	if err := generate(files[0], func(w io.Writer) error { return r.tarball(w, tree) }); err != nil || p.os != "linux" {
		return files, err
	}
	for _, file := range []string{base + ".deb", base + ".rpm"} {
		if err := r.makePackage(ctx, p, tree, file); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
