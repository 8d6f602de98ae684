package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const partialSuffix = ".partial"

// Create is WriteFile for more than fits in memory. The file is for its owner alone, appears only when content has
// ended well, and never replaces another. It stops short of filling the disk, which etcd may share.
func Create(path string, content io.Reader) (size int64, err error) {
	dir := filepath.Dir(path)
	if _, err := os.Lstat(path); err == nil {
		return 0, &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	if err := MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*"+partialSuffix)
	if err != nil {
		return 0, err
	}
	defer func() {
		if err != nil {
			_, _ = temp.Close(), os.Remove(temp.Name())
		}
	}()
	if size, err = io.Copy(sparing{temp}, content); err != nil {
		return 0, err
	}
	if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
		return 0, err
	}
	// A link would close this gap, but the removable and remote disks that hold backups often have none.
	if _, err := os.Lstat(path); err == nil {
		return 0, &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return size, Rename(temp.Name(), path)
}

// Unfinished returns the name that Create would have given a file which it was killed while writing.
func Unfinished(file string) (name string, _ bool) {
	name, hidden := strings.CutPrefix(file, ".")
	name, partial := strings.CutSuffix(name, partialSuffix)
	return strings.TrimSuffix(name, filepath.Ext(name)), hidden && partial
}

// sparing leaves a tenth of the file system free, or 1 GiB if that is less.
type sparing struct{ file *os.File }

func (s sparing) Write(data []byte) (int, error) {
	var disk syscall.Statfs_t
	// Some remote file systems report no size.
	if syscall.Fstatfs(int(s.file.Fd()), &disk) == nil && disk.Blocks > 0 {
		free, reserve := disk.Bavail*uint64(disk.Bsize), min(disk.Blocks*uint64(disk.Bsize)/10, 1<<30)
		if free < reserve+uint64(len(data)) {
			return 0, fmt.Errorf("%w: the disk of %s is down to its last %d KiB, and %d KiB are left to other programs",
				syscall.ENOSPC, filepath.Dir(s.file.Name()), free>>10, reserve>>10)
		}
	}
	return s.file.Write(data)
}
