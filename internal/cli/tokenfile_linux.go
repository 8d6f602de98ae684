package cli

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// readTokenFile returns the token in a file, or with "-" in the standard input.
func readTokenFile(command *cobra.Command, name string) (string, error) {
	const longest = 4096
	source := command.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", usagef("--token-file: %w", err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, longest))
	if err != nil {
		return "", usagef("--token-file: %w", err)
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if text == "" {
		return "", usagef("--token-file %s is empty; on a master, get a token: bootstrap token create", name)
	}
	return text, nil
}
