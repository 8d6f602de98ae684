package restore

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Room returns the bytes that restoring a database of this size takes: a copy of it, the two files of 64 MB that
// etcd reserves for its log, and some growth.
func Room(database int64) int64 { return database + database/4 + 160<<20 }

// NeedRoom fails unless the file system that would hold path has so many bytes free. etcd ends the process when a write fails.
func NeedRoom(path string, bytes int64) error {
	for _, err := os.Stat(path); err != nil && filepath.Dir(path) != path; _, err = os.Stat(path) {
		path = filepath.Dir(path)
	}
	var usage syscall.Statfs_t
	if err := syscall.Statfs(path, &usage); err != nil {
		return fmt.Errorf("measure %s: %w", path, err)
	}
	if free := int64(usage.Bavail * uint64(usage.Bsize)); free < bytes {
		return fmt.Errorf("the disk of %s is too full: it has %d MiB free, and the restore needs %d MiB\n  make room, and run the same command again; this shows what is left: df -h %[1]s",
			path, free>>20, bytes>>20+1)
	}
	return nil
}
