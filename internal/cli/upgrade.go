package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/change"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/pkg/config"
)

type upgradeFlags struct {
	*rolloutFlags
	to          string
	pins, unpin []string
	hold, undo  bool
}

// rolloutFlags are those of upgrade that up has too.
type rolloutFlags struct {
	keelson, skipSnapshot bool
	programs              []string
	overwrite             *bool
}

func newRolloutFlags(command *cobra.Command) *rolloutFlags {
	var f rolloutFlags
	flags := command.Flags()
	flags.BoolVar(&f.keelson, "keelson", false, "take the cluster to this build of Keelson")
	flags.StringArrayVar(&f.programs, "programs", nil, "a `directory` with this build's Linux programs; one for each architecture")
	f.overwrite = overwriteFlag(command)
	flags.BoolVar(&f.skipSnapshot, "skip-snapshot", false, "take no snapshot before the upgrade")
	return &f
}

// upgradePlanner asks the cluster for a plan.
type upgradePlanner func(context.Context, *change.Client) (*change.Upgrade, error)

func upgradeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "upgrade --to VERSION | --keelson",
		Short: "Take the cluster to another version of Kubernetes, or to this build of Keelson",
		Long: `Take the cluster to another version of Kubernetes, or to this build of Keelson.

It prints a plan, has the nodes fetch what they need, takes a snapshot, and then moves one component
at a time. It asks first only if nothing but a snapshot would lead back. If it fails or is cut
short, running it again finishes the job.`,
		Args: cobra.NoArgs,
	}
	output, credentials, flags := outputFlag(command), kubeconfigFlag(command), command.Flags()
	f := upgradeFlags{rolloutFlags: newRolloutFlags(command)}
	flags.StringVar(&f.to, "to", "", "the Kubernetes `version`, such as "+config.DefaultKubernetesVersion)
	flags.BoolVar(&f.hold, "hold", false, "stop while the next minor version still emulates this one, and can be taken back")
	flags.StringSliceVar(&f.pins, "pin", nil, "give one component a version of its own, as `COMPONENT=VERSION`")
	flags.StringSliceVar(&f.unpin, "unpin", nil, "let a `component` follow the cluster's version again")
	flags.BoolVar(&f.undo, "undo", false, "with --keelson: take an unfinished change of build back")
	dryRun, yes, timeout := dryRunFlag(command, "show the plan"), yesFlag(command), timeoutFlag(command, time.Hour, "the whole upgrade")
	command.RunE = func(command *cobra.Command, _ []string) error {
		planFor, err := f.planner()
		if err != nil {
			return err
		}
		ctx, client, cancel, err := connectToChange(command, credentials, progress.New(command.ErrOrStderr()), *timeout)
		if err != nil {
			return err
		}
		defer cancel()
		plan, err := planFor(ctx, client)
		if err != nil {
			return err
		}
		if f.skipSnapshot {
			plan.SkipSnapshot()
		}
		if err = plan.Err(); err == nil && !output.isJSON() {
			printUpgrade(command.OutOrStdout(), command.ErrOrStderr(), f.subject(), plan)
		}
		if err == nil && !*dryRun && plan.Irreversible() {
			err = confirm(command, *yes, fmt.Sprintf("Only a snapshot leads back from %s, whereas --hold stops while the way down is open. Go on?", plan.To))
		}
		if err == nil && !*dryRun {
			if err = client.CarryOut(ctx, plan); err != nil {
				err = fmt.Errorf("%w\n%s", err, f.waysOn(plan.Unfinished()))
			}
		}
		if output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), upgradeReportOf(plan, *dryRun, err)))
		}
		if err == nil {
			printOutcome(command.OutOrStdout(), f.subject(), plan, *dryRun)
		}
		return err
	}
	return command
}

func (f upgradeFlags) subject() string {
	if f.keelson {
		return "Keelson"
	}
	return "Kubernetes"
}

// planner checks the flags, before any cluster is asked.
func (f upgradeFlags) planner() (upgradePlanner, error) {
	switch versions := f.to != "" || len(f.pins)+len(f.unpin) > 0; {
	case f.keelson && (versions || f.hold):
		return nil, usagef("--keelson goes with none of --to, --hold, --pin and --unpin; run it first, by itself")
	case !f.keelson && (f.undo || len(f.programs) > 0):
		return nil, usagef("--undo and --programs need --keelson")
	case !f.keelson && !versions:
		return nil, usagef("give --to a version, --pin a component, or --keelson")
	case !f.keelson:
		request, err := f.request()
		return func(ctx context.Context, client *change.Client) (*change.Upgrade, error) {
			return client.PlanVersions(ctx, request, *f.overwrite)
		}, err
	}
	programs, evidence, err := nodeimage.FindAll(f.programs)
	if err != nil {
		return nil, usageError{err}
	}
	return func(ctx context.Context, client *change.Client) (*change.Upgrade, error) {
		plan, err := client.PlanBuild(ctx, programs, f.undo, *f.overwrite)
		if err == nil && len(programs) == 0 && !f.undo && len(plan.Refusals) > 0 {
			plan.Refusals = append(plan.Refusals, evidence...)
		}
		return plan, err
	}, nil
}

func (f upgradeFlags) request() (request upgrade.Request, err error) {
	request = upgrade.Request{Hold: f.hold, Pins: map[string]string{}, Unpin: f.unpin}
	if f.to != "" {
		if request.To, err = config.CleanVersion(config.ComponentAPIServer, f.to); err != nil {
			return request, usagef("--to %q %w", f.to, err)
		}
	}
	names := slices.Clone(f.unpin)
	for _, pin := range f.pins {
		name, version, found := strings.Cut(pin, "=")
		if !found {
			return request, usagef("--pin %q is not COMPONENT=VERSION", pin)
		}
		if request.Pins[name], err = config.CleanVersion(name, version); err != nil {
			return request, usagef("--pin %s: %q %w", name, version, err)
		}
		names = append(names, name)
	}
	for i, name := range names {
		if !slices.Contains(upgrade.Versioned(), name) {
			return request, usagef("%q is none of %s", name, strings.Join(upgrade.Versioned(), ", "))
		} else if slices.Contains(names[:i], name) {
			return request, usagef("--pin and --unpin name %s twice", name)
		}
	}
	return request, nil
}

// waysOn says what can be done about an upgrade that has stopped.
func (f upgradeFlags) waysOn(state upgrade.State) string {
	const goOn = "the upgrade has stopped there, and the same command goes on with it; bootstrap apply can change a flag meanwhile"
	switch move := state.Move; {
	case f.keelson && state.Rebuild != nil && !f.undo:
		return goOn + "\nto go back instead: bootstrap upgrade --keelson --undo"
	case f.keelson && state.Rebuild == nil, !f.keelson && move == nil:
		return "no component has been changed"
	case !f.keelson && !move.Closed && move.From != move.To:
		return goOn + "\nto go back instead: bootstrap upgrade --to " + move.From
	}
	return goOn
}

func printUpgrade(out, remarks io.Writer, subject string, plan *change.Upgrade) {
	if len(plan.Steps) > 0 {
		fmt.Fprintln(out, subject, strings.Join(slices.Compact([]string{plan.From, plan.To}), " to "))
	}
	for i, step := range plan.Steps {
		if step.Irreversible {
			step.Title += "; from here on, only a snapshot leads back"
		}
		fmt.Fprintf(out, "%3d. %s\n", i+1, step.Title)
	}
	printPlan(out, remarks, &change.Plan{Kept: plan.Kept, Overwritten: plan.Overwritten, Notes: plan.Notes})
}

func printOutcome(out io.Writer, subject string, plan *change.Upgrade, dryRun bool) {
	switch {
	case dryRun && len(plan.Steps) > 0:
		fmt.Fprintln(out, dryRunEnd)
	case plan.Window != "":
		fmt.Fprintf(out, "The control plane runs %[1]s and emulates %[2]s. Leave the kubelets as they are.\n  to finish:  bootstrap upgrade --to %[1]s\n  to go back: bootstrap upgrade --to %[3]s\n",
			plan.To, plan.Window, plan.Unfinished().Move.From)
	case len(plan.Steps) == 0:
		fmt.Fprintf(out, "The cluster runs %s %s already.\n", subject, plan.To)
	default:
		fmt.Fprintf(out, "The cluster runs %s %s.\n", subject, plan.To)
	}
	if len(plan.Lagging) == 0 {
		return
	}
	fmt.Fprintf(out, "These kubelets are older than %s:\n", plan.To)
	for _, kubelet := range plan.Lagging {
		fmt.Fprintf(out, "  %s  %s\n", kubelet.Node, kubelet.Version)
	}
	fmt.Fprintln(out, "For one at a time: bootstrap node drain NODE, install the kubelet there and restart it, bootstrap node uncordon NODE")
}

// upgradeReport is the JSON of `bootstrap upgrade`.
type upgradeReport struct {
	Upgraded bool `json:"upgraded"`
	*change.Upgrade
	Error string `json:"error,omitempty"`
	// Problem is set when a revision failed.
	Problem *status.Problem `json:"problem,omitempty"`
}

func upgradeReportOf(plan *change.Upgrade, dryRun bool, err error) upgradeReport {
	applied := applyReportOf(nil, dryRun, err)
	return upgradeReport{Upgraded: applied.Applied, Upgrade: plan, Error: applied.Error, Problem: applied.Problem}
}
