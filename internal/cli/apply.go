package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/change"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

func applyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "apply --config FILE|-",
		Short: "Bring the running cluster to a configuration",
		Long: `Bring the running cluster to a configuration.

It shows the difference, applies it, and follows the rollout. The cluster stores the configuration
only once that has worked, so this always leads back:

  ` + status.Reapply,
		Args: cobra.NoArgs,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	file, overwrite := configFlag(command, ""), overwriteFlag(command)
	dryRun := dryRunFlag(command, "show the difference")
	timeout := timeoutFlag(command, 15*time.Minute, "the rollout")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *file == "" {
			return errNoConfig
		}
		display := progress.New(command.ErrOrStderr())
		ctx, client, cancel, err := connectToChange(command, credentials, display, *timeout)
		if err != nil {
			return err
		}
		defer cancel()
		running, err := client.Running(ctx)
		if err != nil {
			return err
		}
		cfg, err := loadConfig(command, *file, config.Options{Running: running.Cluster})
		if err != nil {
			return err
		}
		printWarnings(command, cfg.Warnings)
		plan, err := client.Plan(ctx, running, cfg, *overwrite)
		if err != nil {
			return asUsage(err)
		}
		if !output.isJSON() {
			printPlan(command.OutOrStdout(), command.ErrOrStderr(), plan)
		}
		if err = plan.Err(); err == nil && !*dryRun {
			if err = client.Apply(ctx, plan); err != nil && running.Lost == nil && !errors.Is(err, change.ErrStored) {
				err = fmt.Errorf("%w\nto return to the stored configuration, apply its file, or run: %s", err, status.Reapply)
			}
		}
		if output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), applyReportOf(plan, *dryRun, err)))
		}
		switch {
		case err != nil:
		case len(plan.Changes) == 0:
			fmt.Fprintln(command.OutOrStdout(), "No changes.")
		case *dryRun:
			fmt.Fprintln(command.OutOrStdout(), dryRunEnd)
		default:
			fmt.Fprintln(command.OutOrStdout(), "The configuration is applied.")
		}
		return err
	}
	return command
}

func connectToChange(command *cobra.Command, credentials *kubeconfig, display change.Progress, timeout time.Duration) (context.Context, *change.Client, func(), error) {
	access, err := credentials.load()
	if err != nil {
		return nil, nil, nil, err
	}
	client, err := change.New(access, display)
	if err != nil {
		return nil, nil, nil, err
	}
	ctx, cancel := context.WithTimeout(command.Context(), timeout)
	return ctx, client, cancel, nil
}

func printPlan(out, remarks io.Writer, plan *change.Plan) {
	for _, one := range plan.Changes {
		fmt.Fprintf(out, "%s %s\n%s\n", one.Action, one.Object, one.Diff)
	}
	for _, edit := range plan.Overwritten {
		fmt.Fprintf(remarks, "note: %s, and --overwrite takes it back\n", edit)
	}
	for _, edit := range plan.Kept {
		fmt.Fprintf(remarks, "note: %s, and stays; --overwrite would take it back\n", edit)
	}
	printNotes(remarks, plan.Notes...)
	for _, warning := range plan.Warnings {
		fmt.Fprintln(remarks, "warning:", warning)
	}
}

// applyReport is the JSON of `bootstrap apply`.
type applyReport struct {
	Applied bool `json:"applied"`
	*change.Plan
	Error string `json:"error,omitempty"`
	// Problem is set when a revision, or a kubelet's settings, failed.
	Problem *status.Problem `json:"problem,omitempty"`
}

func applyReportOf(plan *change.Plan, dryRun bool, err error) applyReport {
	report := applyReport{Applied: err == nil && !dryRun, Plan: plan}
	if err != nil {
		report.Error = err.Error()
	}
	if failure, failed := errors.AsType[change.Failure](err); failed {
		report.Problem = &failure.Problem
	}
	return report
}
