package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

func configCommand() *cobra.Command {
	command := &cobra.Command{Use: "config", Short: "Work with the cluster's configuration"}
	command.AddCommand(configValidateCommand())
	return command
}

func configValidateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate FILE|-",
		Short: "Check a configuration, and list everything that is wrong with it",
		Args:  cobra.ExactArgs(1),
	}
	output := outputFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if args[0] == "" {
			return usagef("give a file, or - for standard input")
		}
		report := struct {
			Valid    bool            `json:"valid"`
			Errors   config.Problems `json:"errors"`
			Warnings config.Problems `json:"warnings"`
		}{Errors: config.Problems{}, Warnings: config.Problems{}}
		cfg, err := loadConfig(command, args[0], config.Options{})
		if err == nil {
			report.Warnings = append(report.Warnings, cfg.Warnings...)
			// Patches and mounts can be judged only against the manifests.
			_, err = render.Manifests(cfg)
			err = asUsage(err)
		}
		if report.Valid = err == nil; !report.Valid && !errors.As(err, &report.Errors) {
			return err
		}
		printWarnings(command, report.Warnings)
		if output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), report))
		}
		if report.Valid {
			_, err = fmt.Fprintln(command.OutOrStdout(), configName(args[0]), "is valid")
		}
		return err
	}
	return command
}

// loadConfig reads a file, standard input for "-", or for "" only the flags. Its error ends in exit status 2.
func loadConfig(command *cobra.Command, file string, options config.Options) (cfg *config.Cluster, err error) {
	if file == "-" {
		cfg, err = options.Read(configName(file), command.InOrStdin())
	} else {
		cfg, err = options.Load(file)
	}
	return cfg, asUsage(err)
}

func configName(file string) string {
	if file == "-" {
		return "<stdin>"
	}
	return file
}

// asUsage marks an error that the configuration is to blame for, and returns any other as it is.
func asUsage(err error) error {
	if problems, ok := errors.AsType[config.Problems](err); ok {
		return usageError{invalidConfig{problems}}
	}
	return err
}

type invalidConfig struct{ problems config.Problems }

func (e invalidConfig) Unwrap() error { return e.problems }

func (e invalidConfig) Error() string {
	return "invalid configuration\n  " + strings.ReplaceAll(e.problems.Error(), "\n", "\n  ")
}

func printWarnings(command *cobra.Command, warnings config.Problems) {
	for _, warning := range warnings {
		fmt.Fprintln(command.ErrOrStderr(), "warning:", warning)
	}
}
