package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/pkg/selfhost"
)

// nodeCommands returns the commands that act on the machine they run on.
func nodeCommands() []*cobra.Command {
	return []*cobra.Command{checkCommand(), startCommand(), joinCommand(), recoverCommand(), resetCommand(), restartCommand(), embeddedEtcdCommand()}
}

// localNodeCommands returns the subcommands of node that act on the machine they run on.
func localNodeCommands() []*cobra.Command { return []*cobra.Command{readdressCommand()} }

func needsRoot(command *cobra.Command) error {
	return fmt.Errorf("%s needs root\n  run it again with sudo", strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" "))
}

// blameInput makes wrong usage of an error that the options caused.
func blameInput(err error) error {
	if errors.As(err, new(*selfhost.InputError)) {
		return usageError{err}
	}
	return err
}

// printResult prints the text only if something was done and no JSON is wanted.
func printResult(command *cobra.Command, output *format, result selfhost.Result, text string) error {
	if output.isJSON() {
		return printJSON(command.OutOrStdout(), result)
	}
	if len(result.Planned) > 0 {
		text = fmt.Sprintf("This machine can become node %s at %s. The remaining steps would be:\n  %s\n", result.Node, result.Address, strings.Join(result.Planned, "\n  "))
	}
	_, err := fmt.Fprint(command.OutOrStdout(), text)
	return err
}
