// Package durable changes files so that a power cut leaves the old state or the new, whole.
//
// It does not use renameio, because baton and the proxy link only the standard library.
package durable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Owner is a file's user and group. A negative number leaves that part as the process creates it.
type Owner struct{ UID, GID int }

// AnyOwner leaves both parts so.
var AnyOwner = Owner{UID: -1, GID: -1}

// WriteFile makes path hold data with exactly the given mode, and creates missing parents.
// It writes nothing when that is already so, which keeps an idle node's disk idle.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return WriteFileAs(path, data, mode, AnyOwner)
}

// WriteFileAs is WriteFile with an owner.
func WriteFileAs(path string, data []byte, mode fs.FileMode, owner Owner) error {
	if Holds(path, data, mode, owner) {
		return nil
	}
	if err := replace(path, data, mode, owner); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Holds reports whether path is a regular file with this content, mode and owner.
func Holds(path string, data []byte, mode fs.FileMode, owner Owner) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(data)) {
		return false
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		if owner.UID >= 0 && int(stat.Uid) != owner.UID || owner.GID >= 0 && int(stat.Gid) != owner.GID {
			return false
		}
	}
	current, err := os.ReadFile(path)
	return err == nil && bytes.Equal(current, data)
}

func replace(path string, data []byte, mode fs.FileMode, owner Owner) (err error) {
	dir := filepath.Dir(path)
	if err := MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The kubelet reads every file in its manifest directory whose name does not begin with a dot.
	// The name is cut short, since a Secret's key alone may be nearly as long as a file's name can be.
	temp, err := os.CreateTemp(dir, fmt.Sprintf(".%.50s.*", filepath.Base(path)))
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(temp.Name())
		}
	}()
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Chown(owner.UID, owner.GID), temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return Rename(temp.Name(), path)
}

// MkdirAll creates a directory and its missing parents. Only the last gets mode; parents get 0755.
func MkdirAll(path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := MkdirAll(parent, 0o755); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, mode); err != nil {
		if info, statErr := os.Stat(path); statErr != nil || !info.IsDir() {
			return err
		}
	}
	// The umask must not decide who can enter.
	return errors.Join(os.Chmod(path, mode), syncDir(parent))
}

// Rename moves a file or directory within one file system.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if source := filepath.Dir(from); source != filepath.Dir(to) {
		if err := syncDir(source); err != nil {
			return err
		}
	}
	return syncDir(filepath.Dir(to))
}

// Symlink makes path a link to target, replacing a file or link that is there.
func Symlink(target, path string) error {
	if current, err := os.Readlink(path); err == nil && current == target {
		return nil
	}
	if err := MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".link")
	_ = os.Remove(temp)
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	return Rename(temp, path)
}

// Remove deletes a file, or a directory with all that it holds. A missing path is no error.
func Remove(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
