package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/version"
)

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print this build's version", Args: cobra.NoArgs}
	output := outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), struct {
				Version string `json:"version"`
				Image   string `json:"image"`
			}{version.Version, version.Image()})
		}
		_, err := fmt.Fprintln(command.OutOrStdout(), version.Version)
		return err
	}
	return command
}
