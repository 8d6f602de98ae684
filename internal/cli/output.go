package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// format is the value of -o.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func outputFlag(command *cobra.Command) *format {
	value := formatText
	command.Flags().VarP(&value, "output", "o", "the format of the result: text or json")
	return &value
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON {
		return errors.New("want text or json")
	}
	*f = format(value)
	return nil
}

func (f *format) isJSON() bool { return *f == formatJSON }

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

const dryRunEnd = "This was a dry run, and nothing was changed."

func printNotes(remarks io.Writer, notes ...string) {
	for _, note := range notes {
		fmt.Fprintln(remarks, "note:", note)
	}
}
