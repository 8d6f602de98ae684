package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// confirm asks before a destructive command, unless --yes was given. With no terminal it refuses.
func confirm(command *cobra.Command, yes bool, question string) error {
	if yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fmt.Errorf("%s\n  there is no terminal to ask on; to go ahead, add --yes", question)
	}
	command.PrintErrf("%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		// A read from a terminal cannot be cancelled, so this ends with the process.
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-command.Context().Done():
	}
	return errors.New("nothing was changed")
}
