package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
)

// tree fills dir, which must not exist, with the files of an installation. It works wherever it is put.
func (r release) tree(ctx context.Context, p platform, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := r.programs(ctx, p, dir); err != nil {
		return err
	}
	if err := r.documents(ctx, filepath.Join(dir, "share")); err != nil {
		return err
	}
	return setModes(dir)
}

// programs keeps the node programs out of bin, where their names would be too common.
func (r release) programs(ctx context.Context, p platform, dir string) error {
	lib := filepath.Join(dir, "lib/keelson")
	if err := r.build(ctx, p, filepath.Join(dir, "bin"), "bootstrap"); err != nil {
		return err
	}
	if p.os == "linux" {
		if err := r.build(ctx, p, lib, nodePrograms...); err != nil {
			return err
		}
		// With this, the directory has all that --programs needs on a machine of another kind.
		return os.Symlink("../../bin/bootstrap", filepath.Join(lib, "bootstrap"))
	}
	for _, arch := range architectures {
		if err := r.build(ctx, platform{"linux", arch}, filepath.Join(lib, "linux-"+arch), append([]string{"bootstrap"}, nodePrograms...)...); err != nil {
			return err
		}
	}
	return nil
}

// setModes undoes the caller's umask.
func setModes(dir string) error {
	return walk(dir, func(name string, info fs.FileInfo) error {
		switch {
		case info.Mode().Type() == fs.ModeSymlink:
			return nil
		case info.Mode()&0o100 != 0:
			return os.Chmod(filepath.Join(dir, name), 0o755)
		}
		return os.Chmod(filepath.Join(dir, name), 0o644)
	})
}

// walk visits dir and all below it in the order of their names, which it gives relative to dir.
func walk(dir string, visit func(name string, info fs.FileInfo) error) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(name, info)
	})
}
