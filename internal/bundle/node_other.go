//go:build !linux

package bundle

import (
	"context"

	"keelson.dev/keelson/internal/inspect"
)

// AddNode always fails: only Linux machines are nodes.
func (*Bundle) AddNode(context.Context) error { return inspect.ErrNoNode }
