package board

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// settle covers the kernel reporting a file's close just before it releases that file's locks.
	settle = 10 * time.Millisecond
	// fallbackPoll is for a host that has run out of inotify instances.
	fallbackPoll = 100 * time.Millisecond
)

// Watch calls changed whenever one of the boards may have changed, a contender's death included,
// until ctx ends. An idle board costs nothing.
func Watch(ctx context.Context, changed func(), boards ...Board) {
	if events, err := subscribe(boards); err == nil {
		stop := context.AfterFunc(ctx, func() { _ = events.Close() })
		changed()
		for buffer := make([]byte, 4096); err == nil; {
			_, err = events.Read(buffer)
			changed()
			time.Sleep(settle)
			changed()
		}
		if stop() {
			_ = events.Close()
		}
	}
	poll := time.NewTicker(fallbackPoll)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			changed()
		}
	}
}

func subscribe(boards []Board) (*os.File, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	events := os.NewFile(uintptr(fd), "inotify")
	for _, b := range boards {
		if err = os.MkdirAll(b.dir, 0o700); err == nil {
			_, err = unix.InotifyAddWatch(fd, b.dir, unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE)
		}
		if err != nil {
			_ = events.Close()
			return nil, err
		}
	}
	return events, nil
}
