package selfhost

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockMachine keeps a second operation out. It locks a directory that every machine has, so it leaves nothing behind.
func lockMachine(dryRun bool) (unlock func(), err error) {
	if dryRun {
		return func() {}, nil
	}
	dir, err := os.Open("/run")
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, errors.Join(errors.New("another bootstrap start, join, recover, images load or node readdress is running on this machine\n  let it finish, and run the same command again"), dir.Close())
	}
	return func() { _ = dir.Close() }, nil
}
