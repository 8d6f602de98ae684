//go:build linux

// Package process names processes in a way that outlives whoever started them.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ID is one process. The kernel reuses PIDs, so it also holds when the process was born.
// The zero ID is a process that has ended.
type ID struct {
	PID  int    `json:"pid"`
	Born string `json:"born"`
}

// Of returns the ID of the process that now has a PID.
func Of(pid int) (ID, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ID{}, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ID{}, err
	}
	// The command's name comes first, and may hold spaces and parentheses.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, startTime = 0, 19
	if len(fields) <= startTime || fields[state] == "Z" || fields[state] == "X" {
		return ID{}, fmt.Errorf("process %d: %w", pid, os.ErrProcessDone)
	}
	return ID{PID: pid, Born: strings.TrimSpace(string(boot)) + "+" + fields[startTime]}, nil
}

// Alive reports whether the process still runs.
func (id ID) Alive() bool {
	now, err := Of(id.PID)
	return err == nil && now == id
}

// Contained reports whether the process runs in another PID namespace than the caller.
func (id ID) Contained() bool {
	its, err := os.Readlink(id.Path("ns/pid"))
	own, ownErr := os.Readlink("/proc/self/ns/pid")
	return err == nil && ownErr == nil && its != own
}

// Path returns the name of one of the process's files under /proc.
func (id ID) Path(name string) string { return fmt.Sprintf("/proc/%d/%s", id.PID, name) }

// Open opens one of the process's files under /proc, and never a successor's.
func (id ID) Open(name string) (*os.File, error) {
	f, err := os.Open(id.Path(name))
	if id.Alive() {
		return f, err
	}
	if err == nil {
		f.Close()
	}
	return nil, os.ErrProcessDone
}

// Signal signals the process, if it still runs.
func (id ID) Signal(signal syscall.Signal) error {
	dir, err := id.Open("")
	if err == nil {
		defer dir.Close()
		err = unix.PidfdSendSignal(int(dir.Fd()), signal, nil, 0)
	}
	if errors.Is(err, os.ErrProcessDone) || errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

// Wait returns when the process has ended.
func (id ID) Wait(ctx context.Context) error {
	for pause := time.Millisecond; id.Alive(); pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for process %d to end: %w", id.PID, ctx.Err())
		case <-time.After(pause):
		}
	}
	return nil
}

// Kill ends the process and waits for it.
func (id ID) Kill(ctx context.Context) error {
	if err := id.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	return id.Wait(ctx)
}
