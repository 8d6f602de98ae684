//go:build linux

package upstream

import (
	"context"
	"path/filepath"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// S3Server returns the path of the Versity gateway. It is no part of a Set, so only a scenario that needs it builds it.
func S3Server(ctx context.Context, c cache.Cache, tools string) (string, error) {
	p, err := readPin(filepath.Join(tools, "versitygw"), "github.com/versity/versitygw")
	if err != nil {
		return "", err
	}
	dir, err := c.Get(ctx, programs(ctx, p))
	return filepath.Join(dir, "versitygw"), err
}
