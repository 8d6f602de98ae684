package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/internal/durable"
)

// install copies a tree into a prefix. A program that is running is replaced, not overwritten, and bin comes
// after lib, so that bootstrap never looks for programs that are yet to come.
func install(tree, prefix string) error {
	var names []string
	err := walk(tree, func(name string, info fs.FileInfo) error {
		if !info.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(names) {
		if err := installFile(filepath.Join(tree, name), filepath.Join(prefix, name)); err != nil {
			return fmt.Errorf("install into %s: %w", prefix, err)
		}
	}
	fmt.Fprintln(os.Stderr, "installed", filepath.Join(prefix, "bin/bootstrap"))
	return nil
}

func installFile(from, to string) error {
	if target, err := os.Readlink(from); err == nil {
		return durable.Symlink(target, to)
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return durable.WriteFile(to, content, info.Mode().Perm())
}
