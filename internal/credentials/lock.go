package credentials

import (
	"errors"
	"os"
	"syscall"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

// lock keeps the checkpointer, its subcommands and bootstrap from changing the node's keys at once.
func lock(root layout.Root) (unlock func(), _ error) {
	if err := durable.MkdirAll(root.Path(layout.PKI), 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(root.Path(layout.PKI))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return func() { _ = dir.Close() }, nil
}
