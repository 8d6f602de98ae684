package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/eject"
	"keelson.dev/keelson/internal/progress"
)

func ejectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "eject",
		Short: "Turn the control plane into kubeadm's static pods, and remove Keelson",
		Long: `Turn the control plane into kubeadm's static pods, and remove Keelson.

It converts one master at a time, and workloads keep running. A master that cannot be converted goes
back to Keelson by itself. There is no way back once the first master is converted. If it is cut
short, running it again finishes the job.`,
		Args: cobra.NoArgs,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	yes := yesFlag(command)
	dryRun := dryRunFlag(command, "check every node, show the plan")
	timeout := timeoutFlag(command, time.Hour, "the nodes")
	command.RunE = func(command *cobra.Command, _ []string) error {
		api, err := credentials.connect()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		ejector, out := eject.New(api, progress.New(command.ErrOrStderr())), command.OutOrStdout()
		plan, err := ejector.Plan(ctx)
		if err == nil && !plan.Done {
			if !output.isJSON() {
				printEjection(out, plan)
			}
			for _, warning := range plan.Warnings {
				command.PrintErrln("warning:", warning)
			}
			if !*dryRun {
				if err = confirm(command, *yes, "Remove Keelson from this cluster, for good?"); err == nil {
					err = ejector.Run(ctx, plan)
				}
			}
		}
		switch {
		case output.isJSON():
			report := ejectReport{Ejected: err == nil && (plan.Done || !*dryRun), DryRun: *dryRun, Plan: plan}
			if err != nil {
				report.Error = err.Error()
			}
			return errors.Join(err, printJSON(out, report))
		case err != nil:
		case plan.Done:
			fmt.Fprintln(out, "This cluster runs from plain static pods, and has nothing of Keelson to remove.")
		case *dryRun:
			fmt.Fprintln(out, dryRunEnd)
		default:
			fmt.Fprintf(out, "Keelson is removed, and the API is at https://%s. On a master, try: kubeadm certs check-expiration\n", plan.Server)
		}
		return err
	}
	return command
}

// ejectReport is the JSON of `bootstrap eject`.
type ejectReport struct {
	Ejected bool `json:"ejected"`
	DryRun  bool `json:"dryRun"`
	eject.Plan
	Error string `json:"error,omitempty"`
}

func printEjection(out io.Writer, plan eject.Plan) {
	if plan.Resumed {
		fmt.Fprintln(out, "An earlier run has begun, and this one finishes it.")
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tCONVERTED\tKUBELET'S API\tSTATIC PODS")
	for _, node := range plan.Nodes {
		converted := map[bool]string{true: "yes", false: "no"}[node.Converted]
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", node.Name, converted, node.Server, dash(strings.Trim(fmt.Sprint(node.StaticPods), "[]")))
	}
	_ = table.Flush()
	if len(plan.Repointed) > 0 {
		fmt.Fprintf(out, "\nSent to %s:\n  %s\n", plan.Server, strings.Join(plan.Repointed, "\n  "))
	}
	if len(plan.Deleted) > 0 {
		fmt.Fprintf(out, "\nDeleted, with every join token:\n  %s\n", strings.Join(plan.Deleted, "\n  "))
	}
}
