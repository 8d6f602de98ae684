//go:build !linux

package inspect

import "context"

// Node stands for this machine.
type Node struct{}

// Report always fails: only Linux machines are nodes.
func (Node) Report(context.Context) (Report, error) { return Report{}, ErrNoNode }
