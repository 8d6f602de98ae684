//go:build linux

package lab

import (
	"context"

	"keelson.dev/keelson/e2e/lab/internal/upstream"
)

// S3Server returns the path of a real S3 server, which it builds if the cache lacks it. No host has it by default.
func S3Server(ctx context.Context, o Options) (string, error) {
	c, err := openCache(o)
	if err != nil {
		return "", err
	}
	tools, err := upstream.FindTools()
	if err != nil {
		return "", err
	}
	return upstream.S3Server(ctx, c, tools)
}
