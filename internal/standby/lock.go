package standby

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"keelson.dev/keelson/internal/flock"
)

// Lock waits until this process is the only one that holds the file's flock. Closing the result releases it.
func Lock(ctx context.Context, path string) (io.Closer, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	held, err := flock.Try(file)
	if !held && err == nil {
		slog.Info("waiting: another checkpointer holds the lock", "file", path)
		err = flock.Wait(ctx, file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
