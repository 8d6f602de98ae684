package cli

import "github.com/spf13/cobra"

func tokenCommand() *cobra.Command {
	return &cobra.Command{Use: "token", Short: "Manage the tokens with which machines join"}
}
