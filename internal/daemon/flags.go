package daemon

import (
	"flag"
	"fmt"
)

// Flags returns an empty set of flags that exits on an error. Its help is the page, followed by the flags in the
// form that bootstrap gives them, for the programs that link no cobra.
func Flags(name, page string) *flag.FlagSet {
	flags := flag.NewFlagSet(name, flag.ExitOnError)
	flags.Usage = func() {
		text := page + "\n\nFlags:\n"
		flags.VisitAll(func(f *flag.Flag) {
			kind, usage := flag.UnquoteUsage(f)
			text += fmt.Sprintf("  %-17s %s (default %s)\n", "--"+f.Name+" "+kind, usage, f.DefValue)
		})
		_, _ = fmt.Fprintf(flags.Output(), "%s  %-17s print the version\n", text, "--version")
	}
	return flags
}
