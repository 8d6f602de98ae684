//go:build linux

// Package disk is a host's disk: ext4 in a sparse file, on a loop device.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/flock"
)

const size = "16G"

// Create makes a disk that holds a copy of the directory seed.
func Create(ctx context.Context, image, seed string) error {
	out, err := exec.CommandContext(ctx, "mkfs.ext4", "-q", "-m", "0", "-E", "lazy_journal_init=1", "-d", seed, image, size).CombinedOutput()
	if err != nil {
		return fmt.Errorf("mkfs.ext4 %s: %w\n  %s", image, err, out)
	}
	return nil
}

// Attach puts the disk on a loop device, which the kernel frees once it is neither open nor mounted.
//
// The device keeps the image's file open, and with it a lock. So a disk is never
// attached twice, and whoever gets the lock knows that it has been released.
func Attach(ctx context.Context, image string) (*os.File, error) {
	backing, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer backing.Close()
	if err := flock.Wait(ctx, backing); err != nil {
		return nil, err
	}
	for {
		device, err := configureLoop(backing)
		if !errors.Is(err, unix.EBUSY) || ctx.Err() != nil { // EBUSY: another program took the free device first
			return device, err
		}
	}
}

func configureLoop(backing *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, fmt.Errorf("finding a free loop device: %w", err)
	}
	device, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		device.Close()
		return nil, fmt.Errorf("attaching %s: %w", device.Name(), err)
	}
	return device, nil
}

// WaitDetached returns when no loop device has the disk. By then all that was written to it cleanly is in the image.
func WaitDetached(ctx context.Context, image string) error {
	f, err := os.Open(image)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	return flock.Wait(ctx, f)
}

// Unplug stops the file system that holds dir without flushing it, so that
// unsynced writes are lost. It refuses any file system but the one in image.
func Unplug(dir *os.File, image string) error {
	if !backedBy(dir, image) {
		return fmt.Errorf("refusing to stop the file system of %s: it is not the lab's disk %s", dir.Name(), image)
	}
	const noLogFlush = 2 // EXT4_GOING_FLAGS_NOLOGFLUSH
	const shutdown = 0x8004587d
	if err := unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, noLogFlush); err != nil {
		return fmt.Errorf("stopping the file system in %s: %w", image, err)
	}
	return nil
}

func backedBy(dir *os.File, image string) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(dir.Fd()), &stat) != nil {
		return false
	}
	name, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil || len(name) == 0 {
		return false
	}
	backing, backingErr := os.Stat(string(name[:len(name)-1]))
	ours, oursErr := os.Stat(image)
	return backingErr == nil && oursErr == nil && os.SameFile(backing, ours)
}
