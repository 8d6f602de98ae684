package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/internal/nodeops"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

func nodeCommand() *cobra.Command {
	command := &cobra.Command{Use: "node", Short: "Promote, demote, drain or remove a node"}
	command.AddCommand(promoteCommand(), safeToStopCommand(),
		operationCommand((*nodeops.Operator).Demote, &cobra.Command{
			Use:   "demote NODE",
			Short: "Make a master a worker, and wipe its keys",
			Long: `Make a master a worker, and wipe its keys.

It loses its etcd member, its etcd data and its copy of the cluster's keys. That is refused, with
nothing changed, if the cluster could not bear it.`,
		}),
		operationCommand((*nodeops.Operator).Remove, &cobra.Command{
			Use:   "remove NODE",
			Short: "Take a machine out of the cluster, living or dead, and free its name",
			Long: `Take a machine out of the cluster, living or dead, and free its name.

A living one is drained and demoted first. If the cluster could not bear it, it is refused before
anything changes. That is checked again after the drain, and a refusal then leaves the node
cordoned.`,
		}),
		operationCommand((*nodeops.Operator).Drain, &cobra.Command{
			Use:   "drain NODE",
			Short: "Cordon a node and evict its pods, within their disruption budgets",
			Long: `Cordon a node and evict its pods, within their disruption budgets.

It asks first only if a pod has no controller, or has an emptyDir. The control plane goes on
running.`,
		}),
		operationCommand((*nodeops.Operator).Uncordon, &cobra.Command{Use: "uncordon NODE", Short: "Let a node have new pods again"}),
	)
	command.AddCommand(localNodeCommands()...)
	return command
}

func oneNode(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one node, not %d", len(args))
	}
	if len(validation.IsDNS1123Subdomain(args[0])) > 0 {
		return fmt.Errorf("%q cannot be the name of a node", args[0])
	}
	return nil
}

// roleFlag is the value of promote's --role.
type roleFlag roster.Role

func (r *roleFlag) String() string { return roster.Role(*r).Word() }
func (r *roleFlag) Type() string   { return "role" }

func (r *roleFlag) Set(value string) error {
	role, known := roster.ParseRole(value)
	if !known {
		return errors.New("want control-plane, api or etcd")
	}
	*r = roleFlag(role)
	return nil
}

func promoteCommand() *cobra.Command {
	role := roleFlag(roster.ControlPlane)
	command := operationCommand(func(o *nodeops.Operator, ctx context.Context, name string) (*nodeops.Plan, error) {
		return o.Promote(ctx, name, roster.Role(role))
	}, &cobra.Command{
		Use:   "promote NODE [--role ROLE]",
		Short: "Make a worker a master, and wait until it serves",
		Long: `Make a worker a master, and wait until it serves.

This sets the role's label, which is all that it takes. The node gets the cluster's keys.`,
	})
	command.Flags().Var(&role, "role", "what the node becomes: control-plane, api or etcd")
	return command
}

type planner func(*nodeops.Operator, context.Context, string) (*nodeops.Plan, error)

func operationCommand(plan planner, command *cobra.Command) *cobra.Command {
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	yes := yesFlag(command)
	dryRun := dryRunFlag(command, "say what would be done")
	timeout := timeoutFlag(command, 10*time.Minute, "the node")
	command.Args = oneNode
	command.RunE = func(command *cobra.Command, args []string) error {
		api, err := credentials.connect()
		if err != nil {
			return err
		}
		operator := nodeops.New(api, progress.New(command.ErrOrStderr()))
		began := time.Now()
		planning, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		planned, err := plan(operator, planning, args[0])
		err = blameTimeout(planning, *timeout, err)
		// The time that a person takes to answer does not count.
		left := *timeout - time.Since(began)
		if err == nil && !*dryRun {
			if err = confirm(command, *yes || planned.Question == "", planned.Question); err == nil {
				ctx, cancel := context.WithTimeout(command.Context(), left)
				defer cancel()
				err = blameTimeout(ctx, *timeout, operator.Run(ctx, planned))
			}
		}
		if output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), operationReportOf(args[0], planned, *dryRun, err)))
		} else if err != nil {
			return err
		}
		printNotes(command.ErrOrStderr(), planned.Notes...)
		if *dryRun {
			_, err = fmt.Fprintf(command.OutOrStdout(), "would %s\n", strings.Join(planned.Steps(), "\nwould "))
		} else {
			_, err = fmt.Fprintln(command.OutOrStdout(), planned.Outcome)
		}
		return err
	}
	return command
}

// operationReport is the JSON of the commands that change a node.
type operationReport struct {
	Node   string   `json:"node"`
	Done   bool     `json:"done"`
	DryRun bool     `json:"dryRun"`
	Steps  []string `json:"steps"`
	Notes  []string `json:"notes"`
	Error  string   `json:"error,omitempty"`
	// Remedy is set with some refusals.
	Remedy string `json:"remedy,omitempty"`
}

func operationReportOf(node string, plan *nodeops.Plan, dryRun bool, err error) operationReport {
	report := operationReport{Node: node, Done: err == nil && !dryRun, DryRun: dryRun, Steps: []string{}, Notes: []string{}}
	if plan != nil {
		report.Steps, report.Notes = plan.Steps(), append(report.Notes, plan.Notes...)
	}
	if err != nil {
		report.Error = err.Error()
	}
	if refusal, refused := errors.AsType[*nodeops.Refusal](err); refused {
		report.Remedy = refusal.Remedy
	}
	return report
}

func safeToStopCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "safe-to-stop NODE",
		Short: "Say whether the cluster would go on serving without a machine",
		Long: `Say whether the cluster would go on serving without a machine.

The exit status is 0 only if it would. Nothing is changed.`,
		Args: oneNode,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	timeout := timeoutFlag(command, time.Minute, "answers")
	command.RunE = func(command *cobra.Command, args []string) error {
		api, err := credentials.connect()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		verdict, err := nodeops.New(api, progress.New(command.ErrOrStderr())).SafeToStop(ctx, args[0])
		if err != nil {
			verdict.Reason = err.Error()
		}
		switch {
		case output.isJSON():
			err = errors.Join(err, printJSON(command.OutOrStdout(), verdict))
		case err != nil:
		case verdict.Safe:
			printNotes(command.ErrOrStderr(), verdict.Notes...)
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s is safe to stop.\n", verdict.Node)
		default:
			printNotes(command.ErrOrStderr(), verdict.Notes...)
			_, err = fmt.Fprintln(command.OutOrStdout(), status.Problem{Message: verdict.Node + " is not safe to stop: " + verdict.Reason, Remedy: verdict.Remedy})
		}
		if err == nil && !verdict.Safe {
			return errReported
		}
		return err
	}
	return command
}
