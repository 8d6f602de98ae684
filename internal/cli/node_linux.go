package cli

import "github.com/spf13/cobra"

// nodeCommands returns the commands that act on the machine they run on.
func nodeCommands() []*cobra.Command {
	return []*cobra.Command{checkCommand(), startCommand(), joinCommand(), recoverCommand(), resetCommand(), restartCommand(), embeddedEtcdCommand()}
}

// localNodeCommands returns the subcommands of node that act on the machine they run on.
func localNodeCommands() []*cobra.Command { return []*cobra.Command{readdressCommand()} }
