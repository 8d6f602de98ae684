package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// limit is the value of --timeout. Parsing refuses one that would end every wait at once.
type limit time.Duration

func (l *limit) String() string { return time.Duration(*l).String() }
func (l *limit) Type() string   { return "duration" }

func (l *limit) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("want a duration such as 90s or 10m")
	} else if value <= 0 {
		return errors.New("it must be more than zero")
	}
	*l = limit(value)
	return nil
}

// timeoutFlag adds a --timeout for the whole command. awaited completes "how long to wait for".
func timeoutFlag(command *cobra.Command, preset time.Duration, awaited string) *time.Duration {
	command.Flags().Var((*limit)(&preset), "timeout", "how long to wait for "+awaited)
	return &preset
}

// blameTimeout adds to an error that --timeout ended the work, if it did. ctx is the one that it limits.
func blameTimeout(ctx context.Context, timeout time.Duration, err error) error {
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w\n  gave up after %s; allow more with --timeout", err, timeout)
	}
	return err
}

const stepTimeoutUsage = "how long each step may take"

// stepTimeoutFlag adds a --timeout that begins anew with each step.
func stepTimeoutFlag(command *cobra.Command, preset time.Duration) *time.Duration {
	command.Flags().Var((*limit)(&preset), "timeout", stepTimeoutUsage)
	return &preset
}

// dryRunFlag adds --dry-run. instead says what the command then does.
func dryRunFlag(command *cobra.Command, instead string) *bool {
	return command.Flags().Bool("dry-run", false, instead+", and change nothing")
}

// yesFlag adds the --yes that confirm takes.
func yesFlag(command *cobra.Command) *bool {
	return command.Flags().BoolP("yes", "y", false, "go ahead without asking")
}

// configFlag adds --config. otherwise says what a command that can do without it then goes by.
func configFlag(command *cobra.Command, otherwise string) *string {
	usage := "the configuration `file`, or - for standard input"
	if otherwise != "" {
		usage += " (default: " + otherwise + ")"
	}
	return command.Flags().String("config", "", usage)
}

var errNoConfig = usagef("give --config a file, or - for standard input")

func overwriteFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("overwrite", false, "take back the fields that were changed or added by hand")
}

func identityFlag(command *cobra.Command) *string {
	return command.Flags().String("identity", "", "the key `file` that bootstrap snapshot keygen made")
}

// refuseEmpty keeps an unset shell variable from quietly giving a flag's default.
func refuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s is empty", name)
		}
	}
	return nil
}

// readInput returns the beginning of a file, or with "-" of the standard input.
func readInput(command *cobra.Command, name string, most int64) ([]byte, error) {
	source := command.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	return io.ReadAll(io.LimitReader(source, most))
}
