//go:build !linux

package cli

import "github.com/spf13/cobra"

// nodeCommands returns none: only Linux machines are nodes.
func nodeCommands() []*cobra.Command { return nil }

func localNodeCommands() []*cobra.Command { return nil }
