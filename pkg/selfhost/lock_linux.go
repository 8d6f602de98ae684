package selfhost

import (
	"errors"
	"os"

	"keelson.dev/keelson/internal/flock"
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
	held, err := flock.Try(dir)
	if !held && err == nil {
		err = errors.New("another bootstrap start, join, recover, images load or node readdress is running on this machine\n  let it finish, and run the same command again")
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return func() { _ = dir.Close() }, nil
}
