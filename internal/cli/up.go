package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/change"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/up"
	"keelson.dev/keelson/pkg/config"
)

type upFlags struct {
	up.Options
	rollout      *rolloutFlags
	file         *string
	timeout      *time.Duration
	passwordFile string
	kubelets     []string
}

func upCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "up --config FILE|-",
		Short: "Build the whole cluster over SSH, or bring it to its file",
		Long: `Build the whole cluster over SSH, or bring it to its file.

It logs in to each of the file's nodes with your own ssh, and checks all before it changes any. Run
again, it makes only the changes that the file asks for: nodes, roles, settings and the version. It
removes a node only with --remove.

It asks once, before the first change, if it would demote, remove, drain, or go to the next minor
version. If it fails or is cut short, running it again finishes the job.`,
		Args: cobra.NoArgs,
	}
	command.AddCommand(append(upHostCommands(), upTunnelCommand())...)
	var f upFlags
	flags := command.Flags()
	flags.SortFlags = false
	f.file = configFlag(command, "")
	flags.StringVar(&f.AssetDir, "asset-dir", "", "the `directory` for a new cluster's keys (default: the file's name, ending in .assets)")
	flags.StringVar(&f.Kubeconfig, "write-kubeconfig", "", "the `file` to write (default: the file's name, ending in .kubeconfig)")
	flags.StringArrayVar(&f.kubelets, "kubelet", nil, "give every node this kubelet `program`, with a drain; one for each architecture")
	flags.StringSliceVar(&f.Remove, "remove", nil, "remove this `node`, which the file no longer lists")
	flags.StringSliceVar(&f.Replace, "replace", nil, "let a blank machine succeed this `node` of the file")
	f.rollout = newRolloutFlags(command)
	flags.StringVar(&f.SSHConfig, "ssh-config", "", "the `file` that ssh reads in place of ~/.ssh/config")
	flags.StringVar(&f.passwordFile, "sudo-password-file", "", "read sudo's password from this `file` instead of asking")
	flags.IntVar(&f.Parallel, "parallel", 8, "how many hosts to work on at once")
	f.timeout = stepTimeoutFlag(command, 30*time.Minute)
	dryRun, yes, output := dryRunFlag(command, "check the hosts, show the plan"), yesFlag(command), outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := f.complete(command); err != nil {
			return err
		}
		ctx, began, run := command.Context(), time.Now(), up.New(f.Options)
		defer run.Close(ctx)
		err := asUsage(run.Plan(ctx))
		shown := len(run.Report.Notes)
		if !output.isJSON() {
			if err == nil {
				printUpPlan(command.OutOrStdout(), run.Report)
			}
			printNotes(command.ErrOrStderr(), run.Report.Notes...)
		}
		if questions := run.Questions(); err == nil && !*dryRun {
			if err = confirm(command, *yes || len(questions) == 0, strings.Join(append(questions, "Go on?"), "\n")); err == nil {
				err = asUsage(run.CarryOut(ctx))
			}
		}
		if run.Report.DryRun = *dryRun; output.isJSON() {
			if err != nil {
				run.Report.Error = err.Error()
			}
			return errors.Join(err, printJSON(command.OutOrStdout(), run.Report))
		}
		printNotes(command.ErrOrStderr(), run.Report.Notes[shown:]...)
		printUpOutcome(command.OutOrStdout(), run.Report, err == nil, time.Since(began))
		return err
	}
	return command
}

// complete checks the flags and reads the file, before any host is asked.
func (f *upFlags) complete(command *cobra.Command) (err error) {
	switch {
	case *f.file == "":
		return errNoConfig
	case f.Parallel <= 0:
		return usagef("--parallel must be more than zero")
	}
	if err := refuseEmpty(command.Flags(), "asset-dir", "write-kubeconfig", "ssh-config", "sudo-password-file"); err != nil {
		return err
	}
	if err := f.readConfig(command); err != nil {
		return err
	}
	if err := f.checkNames(); err != nil {
		return err
	}
	stem := "cluster"
	if *f.file != "-" {
		stem = strings.TrimSuffix(*f.file, filepath.Ext(*f.file))
	}
	f.AssetDir, f.Kubeconfig = cmp.Or(f.AssetDir, stem+".assets"), cmp.Or(f.Kubeconfig, stem+".kubeconfig")
	if f.SSHConfig != "" {
		// A kubeconfig's tunnel names it, from any directory.
		if _, err = os.Stat(f.SSHConfig); err == nil {
			f.SSHConfig, err = filepath.Abs(f.SSHConfig)
		}
		if err != nil {
			return usagef("--ssh-config: %w", err)
		}
	}
	if f.SudoPassword, err = readPasswordFile(f.passwordFile); err != nil {
		return usagef("--sudo-password-file: %w", err)
	}
	if f.Supplies, err = up.FindSupplies(f.rollout.programs, f.kubelets); err != nil {
		return usageError{err}
	}
	f.Rebuild, f.Overwrite, f.SkipSnapshot, f.Timeout = f.rollout.keelson, *f.rollout.overwrite, f.rollout.skipSnapshot, *f.timeout
	f.AskPassword, f.Board = passwordPrompt(command), progress.NewBoard(command.ErrOrStderr())
	return nil
}

// readConfig keeps the text, so that an edit during the run changes nothing.
func (f *upFlags) readConfig(command *cobra.Command) error {
	text, err := readInput(command, *f.file, config.MaxSize+1)
	if err != nil {
		return usagef("--config: %w", err)
	}
	f.Reread = func(running *config.Cluster) (*config.Cluster, error) {
		return config.Options{Running: running}.Parse(configName(*f.file), text)
	}
	if f.Config, err = f.Reread(nil); err != nil {
		return asUsage(err)
	}
	if len(f.Config.Nodes) == 0 {
		return asUsage(config.Problems{f.Config.ProblemAt("nodes", "", "lists no machine to build the cluster on; add one, such as {name: n1, address: 192.0.2.11, role: control-plane}")})
	}
	printWarnings(command, f.Config.Warnings)
	return nil
}

func (f *upFlags) checkNames() error {
	for _, name := range f.Remove {
		if _, listed := f.Config.Node(name); listed {
			return usagef("--remove %s: the file still lists that node; take it out, or to succeed it by a blank machine use --replace", name)
		} else if err := oneNode(nil, []string{name}); err != nil {
			return usagef("--remove: %w", err)
		}
	}
	if i := slices.IndexFunc(f.Replace, func(name string) bool { _, listed := f.Config.Node(name); return !listed }); i >= 0 {
		return usagef("--replace %s: the file lists no such node", f.Replace[i])
	}
	return nil
}

func printUpPlan(out io.Writer, report up.Report) {
	printPlan(out, io.Discard, &change.Plan{Changes: report.Changes})
	for i, step := range report.Steps {
		fmt.Fprintf(out, "%3d. %s\n", i+1, step.Title)
	}
}

func printUpOutcome(out io.Writer, report up.Report, succeeded bool, took time.Duration) {
	switch {
	case !succeeded:
	case len(report.Steps) == 0:
		fmt.Fprintln(out, "No changes.")
	case report.DryRun:
		fmt.Fprintln(out, dryRunEnd)
	default:
		fmt.Fprintf(out, "The cluster is as the file asks, and healthy, after %.0fs.\n", took.Seconds())
	}
	if report.AssetDir != "" {
		fmt.Fprintf(out, "Keep %s safe: it holds the cluster's keys.\n", report.AssetDir)
	}
	if path, err := filepath.Abs(report.Kubeconfig); report.Kubeconfig != "" && err == nil {
		fmt.Fprintf(out, "  export KUBECONFIG=%s\n", shell.Quote(path))
	}
}

func upTunnelCommand() *cobra.Command {
	return &cobra.Command{
		Use: up.TunnelCommand, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			credential, err := up.OpenTunnel(command.Context(), args[0])
			if err != nil {
				return err
			}
			return printJSON(command.OutOrStdout(), credential)
		},
	}
}
