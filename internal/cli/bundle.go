package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/bundle"
	"keelson.dev/keelson/internal/durable"
)

func bundleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "support-bundle",
		Short: "Gather status, logs and objects into one file, without secrets",
		Long: `Gather status, logs and objects into one file, without secrets.

It takes what the API knows if the API answers, and on a node also what that node knows.`,
		Args: cobra.NoArgs,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	file := command.Flags().String("file", "", "the `file` to write (default: keelson-support-TIME.tar.gz)")
	timeout := timeoutFlag(command, 2*time.Minute, "answers")
	command.RunE = func(command *cobra.Command, _ []string) error {
		now := time.Now()
		if *file == "" {
			*file = now.UTC().Format("keelson-support-20060102-150405.tar.gz")
		}
		// Writing replaces whatever has the name, be it a device.
		if info, err := os.Lstat(*file); err == nil && !info.Mode().IsRegular() {
			return usagef("--file %s is not a regular file", *file)
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		var gathered bundle.Bundle
		nodeErr := gathered.AddNode(ctx)
		config, clusterErr := credentials.load()
		if clusterErr == nil {
			clusterErr = gathered.AddCluster(ctx, config)
		}
		if nodeErr != nil && config == nil {
			return fmt.Errorf("there is nothing to gather: %w", errors.Join(nodeErr, clusterErr))
		}
		for what, err := range map[string]error{"this machine": nodeErr, "the cluster": clusterErr} {
			if err != nil {
				gathered.Miss(what, err)
			}
		}
		archive, err := gathered.Archive(now)
		if err != nil {
			return err
		}
		if err := durable.WriteFile(*file, archive, 0o600); err != nil {
			return err
		}
		for _, line := range gathered.Missing() {
			command.PrintErrln("not gathered:", line)
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), struct {
				File    string   `json:"file"`
				Missing []string `json:"missing"`
			}{*file, append([]string{}, gathered.Missing()...)})
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), *file)
		return err
	}
	return command
}
