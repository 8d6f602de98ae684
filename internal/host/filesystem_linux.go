package host

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// SyncFilesystem writes out the file system that holds path, or would hold it.
// It never syncs the others, where a dead network mount could block for ever.
func SyncFilesystem(path string) error {
	file, err := os.Open(nearestExisting(path))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Syncfs(int(file.Fd())); err != nil {
		return fmt.Errorf("sync the file system of %s: %w", path, err)
	}
	return nil
}

// DiskOf measures the file system that holds path, or would hold it.
func DiskOf(path string) (Disk, error) {
	existing := nearestExisting(path)
	var usage unix.Statfs_t
	if err := unix.Statfs(existing, &usage); err != nil {
		return Disk{}, fmt.Errorf("measure %s: %w", existing, err)
	}
	block := uint64(usage.Bsize)
	return Disk{
		Size: usage.Blocks * block, Free: usage.Bavail * block,
		Inodes: usage.Files, FreeInodes: usage.Ffree,
		ReadOnly: usage.Flags&unix.ST_RDONLY != 0,
	}, nil
}

func nearestExisting(path string) string {
	for {
		parent := filepath.Dir(path)
		if _, err := os.Stat(path); err == nil || parent == path {
			return path
		}
		path = parent
	}
}
