package credentials

import (
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/flock"
	"keelson.dev/keelson/internal/layout"
)

// lock keeps the checkpointer, its subcommands and bootstrap from changing the node's keys at once.
func lock(root layout.Root) (unlock func(), _ error) {
	if err := durable.MkdirAll(root.Path(layout.PKI), 0o755); err != nil {
		return nil, err
	}
	return flock.Dir(root.Path(layout.PKI))
}
