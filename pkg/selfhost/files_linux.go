package selfhost

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"keelson.dev/keelson/internal/durable"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// absent returns a file and the directories above it, innermost first, as far as they do not exist.
func absent(file string) (paths []string) {
	for ; ; file = path.Dir(file) {
		if _, err := os.Lstat(file); !errors.Is(err, os.ErrNotExist) {
			return paths
		}
		paths = append(paths, file)
	}
}

// unmake removes what absent listed. A directory that has gained other files stays.
func unmake(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	err := durable.Remove(paths[0])
	removeEmpty(paths[1:])
	return err
}

// removeEmpty removes each directory in turn, unless it holds anything.
func removeEmpty(dirs []string) {
	for _, dir := range dirs {
		_ = os.Remove(dir)
	}
}

// copyTree copies a file, or the files below a directory, with their modes. It follows links.
func copyTree(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		data, err := os.ReadFile(from)
		if err != nil {
			return err
		}
		return durable.WriteFile(to, data, info.Mode().Perm())
	} else if !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// A link may lead nowhere.
		if err := copyTree(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
