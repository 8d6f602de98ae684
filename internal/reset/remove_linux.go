package reset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// remover deletes trees without crossing a mount point or following a link.
// It works from open directories, so that nothing can be swapped in between a look and a removal.
type remover struct {
	// leave hears of each mount that is left in place.
	leave func(what string)
}

// remove deletes path, or only what it holds if it is a mount point or any names are to be kept.
func (r remover) remove(path string, keep ...string) error {
	parent, err := os.Open(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	parentMount, err := mountID(parent)
	if err != nil {
		return err
	}
	dir, mount, err := openDir(parent, filepath.Base(path))
	if err != nil {
		return err
	}
	if dir == nil {
		_, err = r.removeEntry(parent, parentMount, filepath.Base(path))
		return err
	}
	defer dir.Close()
	if mount != parentMount {
		keep = append(slices.Clip(keep), "lost+found")
	}
	empty, err := r.empty(dir, mount, keep)
	if !empty || len(keep) > 0 {
		return err
	}
	_, err = r.unlink(parent, filepath.Base(path), unix.AT_REMOVEDIR)
	return err
}

// empty removes what a directory holds, and reports whether it all went.
func (r remover) empty(dir *os.File, mount string, keep []string) (bool, error) {
	names, err := dir.Readdirnames(-1)
	errs, empty := []error{err}, err == nil
	for _, name := range names {
		if !slices.Contains(keep, name) {
			gone, err := r.removeEntry(dir, mount, name)
			errs, empty = append(errs, err), empty && gone
		}
	}
	return empty, errors.Join(errs...)
}

func (r remover) removeEntry(parent *os.File, mount, name string) (gone bool, err error) {
	dir, dirMount, err := openDir(parent, name)
	if err != nil {
		return false, err
	} else if dir == nil {
		return r.unlink(parent, name, 0)
	}
	defer dir.Close()
	if dirMount != mount {
		r.leave(dir.Name() + " is a mount point")
		return false, nil
	}
	if empty, err := r.empty(dir, mount, nil); !empty {
		return false, err
	}
	return r.unlink(parent, name, unix.AT_REMOVEDIR)
}

func (r remover) unlink(parent *os.File, name string, flags int) (gone bool, err error) {
	path := filepath.Join(parent.Name(), name)
	switch err := unix.Unlinkat(int(parent.Fd()), name, flags); {
	case err == nil || errors.Is(err, unix.ENOENT):
		return true, nil
	case errors.Is(err, unix.EBUSY): // a single file can be mounted too
		r.leave(path + " is a mount point")
		return false, nil
	default:
		return false, fmt.Errorf("remove %s: %w", path, err)
	}
}

// openDir opens a directory and says which mount it is in. It returns nil for a link, a file or nothing.
func openDir(parent *os.File, name string) (dir *os.File, mount string, err error) {
	path := filepath.Join(parent.Name(), name)
	fd, err := unix.Openat(int(parent.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", fmt.Errorf("open %s: %w", path, err)
	}
	dir = os.NewFile(uintptr(fd), path)
	if mount, err = mountID(dir); err != nil {
		return nil, "", errors.Join(err, dir.Close())
	}
	return dir, mount, nil
}

// mountID tells mounts apart where the device number cannot: a bind mount shares that with its source.
func mountID(file *os.File) (string, error) {
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", file.Fd()))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(info)) {
		if id, ok := strings.CutPrefix(line, "mnt_id:"); ok {
			return strings.TrimSpace(id), nil
		}
	}
	return "", fmt.Errorf("the kernel does not say which mount holds %s", file.Name())
}
