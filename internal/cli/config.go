package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/change"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

func configCommand() *cobra.Command {
	command := &cobra.Command{Use: "config", Short: "Write, check or fetch the cluster's configuration"}
	command.AddCommand(configExampleCommand(), configSchemaCommand(), configGetCommand(), configValidateCommand())
	return command
}

func configExampleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "example",
		Short: "Print a commented configuration to start from",
		Long: `Print a commented configuration to start from.

As printed, it gives one master with every default. Each setting is a comment that you can switch
on.`,
		Example: "  bootstrap config example > cluster.yaml",
		Args:    cobra.NoArgs,
		RunE:    printText(config.Example),
	}
}

func configSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the configuration's JSON Schema, for editors",
		Long: `Print the configuration's JSON Schema, for editors.

It knows each field's name, type and choices. Only validate judges what the values say, and how they
fit together. An editor that uses the YAML language server finds it by a first line in the
configuration:

  # yaml-language-server: $schema=cluster.schema.json`,
		Example: "  bootstrap config schema > cluster.schema.json",
		Args:    cobra.NoArgs,
		RunE:    printText(config.Schema),
	}
}

func printText(text func() string) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		_, err := fmt.Fprint(command.OutOrStdout(), text())
		return err
	}
}

func configGetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "get",
		Short: "Print the last configuration that the cluster took with success",
		Args:  cobra.NoArgs,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	timeout := timeoutFlag(command, 30*time.Second, "the API")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, client, cancel, err := connectToChange(command, credentials, progress.New(command.ErrOrStderr()), *timeout)
		if err != nil {
			return err
		}
		defer cancel()
		stored, err := client.Stored(ctx)
		if errors.Is(err, change.ErrNotStored) {
			return fmt.Errorf("%w\n  store it again: bootstrap apply --config \"$ASSET_DIR\"/%s", err, render.ConfigFile)
		} else if err != nil {
			return err
		}
		if !output.isJSON() {
			_, err = command.OutOrStdout().Write(stored)
			return err
		}
		if stored, err = yaml.YAMLToJSON(stored); err != nil {
			return err
		}
		return printJSON(command.OutOrStdout(), json.RawMessage(stored))
	}
	return command
}

func configValidateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate FILE|-",
		Short: "Check a configuration, and list everything that is wrong with it",
		Long: `Check a configuration, and list everything that is wrong with it.

It needs no network and no cluster. Each mistake comes with its line, field and value, and the exit
status is then 2. Warnings do not change it. Patches and mounts are tried on the manifests once the
rest of the file is valid.`,
		Args: cobra.ExactArgs(1),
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
			if _, err = render.Manifests(cfg); err == nil {
				for _, obstacle := range render.Obstacles(cfg) {
					obstacle.Message = "render would refuse this for a new cluster: " + obstacle.Message
					report.Warnings = append(report.Warnings, obstacle)
				}
			}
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
