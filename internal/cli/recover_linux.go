package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotstore"
	"keelson.dev/keelson/pkg/selfhost"
)

// recoverFlags are those of all of recover's forms.
type recoverFlags struct {
	previous    string
	fromDataDir bool
	identity    *string
	yes, dryRun *bool
	timeout     *time.Duration
	saved       selfhost.Saved
	restore     selfhost.RecoverOptions
	rebuild     selfhost.RebuildOptions
	storage     *storage
	credentials *kubeconfig
	output      *format
}

func recoverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover --snapshot SRC | --from-data-dir | --previous COMPONENT | --recovery-dir DIR",
		Short: "Bring back a cluster that has lost its masters, a component's earlier revision, or an asset directory",
		Long: `Bring back a cluster that has lost its masters, a component's earlier revision, or an asset directory.

  --snapshot SRC        makes this machine, blank or not, the only master of the cluster in a
                        snapshot. One that etcdctl saved has no keys, so off a master it also
                        needs --asset-dir.
  --from-data-dir       does the same with this server's own etcd data, when the others are gone
                        for good.
  --previous COMPONENT  takes a component on this node back to its earlier revision, with no API.
  --recovery-dir DIR    writes an asset directory from a live API server, from --etcd-servers or
                        from --snapshot.

The first two change nothing until they have decrypted every Secret, and move existing data aside.
If one is cut short, running it again finishes the job. It ends by printing the command for each
other node.`,
		Args: cobra.NoArgs,
	}
	var f recoverFlags
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.saved.Snapshot, "snapshot", "", "a path, s3:// or gs:// `location` of a snapshot, or of a destination for its newest")
	f.identity = identityFlag(command)
	f.storage = storageFlags(command)
	flags.StringVar(&f.saved.AssetDir, "asset-dir", "", "the `directory` with the cluster's keys, if neither the snapshot nor this machine has them")
	flags.BoolVar(&f.fromDataDir, "from-data-dir", false, "recover from this machine's etcd member")
	flags.BoolVar(&f.restore.Overwrite, "overwrite", false, "take the control plane from the stored configuration, not from the DaemonSets in the data")
	flags.BoolVar(&f.restore.Again, "again", false, "restore afresh, although an earlier run has restored the same")
	flags.BoolVar(&f.restore.NoFence, "no-fence", false, "do not shut down former servers that come back; for a rehearsal on a copy")
	nodeFlags(command, &f.restore.Node)
	flags.StringVar(&f.previous, "previous", "", fmt.Sprint("the `component`: one of ", component.BootPath()))
	flags.StringVar(&f.rebuild.Dir, "recovery-dir", "", "the asset `directory` to write")
	f.credentials = kubeconfigFlag(command)
	flags.StringSliceVar(&f.rebuild.Etcd.Servers, "etcd-servers", nil, "read the cluster from the etcd at these `URLs`, instead of from the API")
	flags.StringVar(&f.rebuild.Etcd.Prefix, "etcd-prefix", "", "the `prefix` of the cluster's keys in etcd (default: it is found)")
	flags.StringVar(&f.rebuild.Etcd.CA, "etcd-ca-path", "", "a `file` with that etcd's CA (default: the cluster's own)")
	flags.StringVar(&f.rebuild.Etcd.Certificate, "etcd-certificate-path", "", "a `file` with a client certificate for that etcd")
	flags.StringVar(&f.rebuild.Etcd.Key, "etcd-private-key-path", "", "a `file` with that certificate's key")
	flags.StringVar(&f.rebuild.NetworkManifest, "network-manifest", "", "a `file` with Calico's manifest, of which a cluster keeps only the digest")
	f.yes, f.dryRun = yesFlag(command), dryRunFlag(command, "check everything, say what would be done")
	f.timeout = stepTimeoutFlag(command, selfhost.DefaultTimeout)
	flags.Lookup("timeout").Usage += fmt.Sprintf("; %s with --previous", previousTimeout)
	f.output = outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		form, err := f.check(flags)
		switch {
		case err != nil:
			return usageError{err}
		case form == "recovery-dir":
			return f.runRebuild(command)
		case os.Geteuid() != 0:
			return needsRoot(command)
		case form == "previous":
			return f.runPrevious(command)
		}
		return f.runRestore(command)
	}
	return command
}

// check returns the flag that chooses the form. It refuses every flag that the form would ignore.
func (f *recoverFlags) check(flags *pflag.FlagSet) (form string, err error) {
	fetching := []string{"snapshot", "identity", "endpoint", "region", "endpoint-ca"}
	reading := []string{"etcd-servers", "etcd-ca-path", "etcd-certificate-path", "etcd-private-key-path"}
	restoring := []string{"asset-dir", "overwrite", "again", "no-fence", "node-name", "address", "interface", "alt-names", "zone"}
	rebuilding := []string{"asset-dir", "network-manifest", "kubeconfig"}
	allowed, with := []string{"yes", "dry-run", "timeout", "output"}, ""
	switch {
	case flags.Changed("previous"):
		form = "previous"
	case flags.Changed("recovery-dir") && flags.Changed("snapshot"):
		form, with, allowed = "recovery-dir", " and --snapshot", slices.Concat(allowed, fetching, []string{"asset-dir", "network-manifest", "etcd-prefix"})
	case flags.Changed("recovery-dir") && flags.Changed("etcd-servers"):
		form, allowed = "recovery-dir", slices.Concat(allowed, rebuilding, reading, []string{"etcd-prefix"})
	case flags.Changed("recovery-dir"):
		form, with, allowed = "recovery-dir", " and no --etcd-servers", slices.Concat(allowed, rebuilding)
	case flags.Changed("snapshot"):
		form, allowed = "snapshot", slices.Concat(allowed, fetching, restoring)
	case f.fromDataDir:
		form, allowed = "from-data-dir", slices.Concat(allowed, restoring)
	default:
		return "", errors.New("say what to recover from: --snapshot SRC, --from-data-dir, --previous COMPONENT or --recovery-dir DIR")
	}
	var problems []error
	flags.Visit(func(flag *pflag.Flag) {
		switch {
		case flag.Name != form && !slices.Contains(allowed, flag.Name):
			problems = append(problems, fmt.Errorf("--%s cannot be used with --%s%s", flag.Name, form, with))
		case slices.Contains([]string{"snapshot", "recovery-dir", "asset-dir", "etcd-servers"}, flag.Name) && strings.Trim(flag.Value.String(), "[]") == "":
			problems = append(problems, fmt.Errorf("--%s is empty", flag.Name))
		}
	})
	etcd := f.rebuild.Etcd
	switch {
	case form == "previous" && !component.Name(f.previous).OnBootPath():
		problems = append(problems, fmt.Errorf("--previous needs one of %v", component.BootPath()))
	case (etcd.Certificate == "") != (etcd.Key == ""):
		problems = append(problems, errors.New("--etcd-certificate-path and --etcd-private-key-path go together"))
	}
	return form, errors.Join(append(problems, checkNodeFlags(&f.restore.Node))...)
}

// source opens nothing yet: a recovery that is being finished does not fetch the snapshot again.
func (f *recoverFlags) source() (selfhost.Saved, error) {
	saved := f.saved
	if saved.Snapshot == "" {
		return saved, nil
	}
	location, options, err := f.storage.locate(saved.Snapshot)
	if err != nil {
		return saved, err
	}
	if !location.Remote() {
		if location.Path, err = filepath.Abs(location.Path); err != nil {
			return saved, err
		}
	}
	if saved.Identities, err = snapshot.ReadIdentities(*f.identity); err != nil {
		return saved, usageError{err}
	}
	saved.Snapshot = location.String()
	saved.Open = func(ctx context.Context) (io.ReadCloser, string, error) {
		content, found, err := snapshotstore.Open(ctx, location, options)
		return content, found.String(), err
	}
	saved.Reopen = func(ctx context.Context, name string) (io.ReadCloser, error) {
		file, options, err := f.storage.locate(name)
		if err != nil {
			return nil, err
		}
		content, _, err := snapshotstore.Open(ctx, file, options)
		return content, err
	}
	return saved, nil
}

func (f *recoverFlags) runRestore(command *cobra.Command) (err error) {
	options := f.restore
	if options.Saved, err = f.source(); err != nil {
		return err
	}
	options.DryRun, options.Timeout, options.Progress = *f.dryRun, *f.timeout, progress.New(command.ErrOrStderr())
	options.Confirm = func(plan selfhost.Recovered) error { return confirm(command, *f.yes, recoveryQuestion(plan, options)) }
	began := time.Now()
	result, err := selfhost.Recover(command.Context(), options)
	if err != nil {
		return blameInput(err)
	}
	if f.output.isJSON() {
		return printJSON(command.OutOrStdout(), result)
	}
	return printResult(command, f.output, result.Result, describeRecovery(result, time.Since(began)))
}

func recoveryQuestion(plan selfhost.Recovered, options selfhost.RecoverOptions) string {
	question := fmt.Sprintf("Make this machine, as %s, the cluster's only master?", plan.Node)
	if options.Snapshot != "" {
		question += " Every change since the snapshot is lost."
	}
	var former []string
	for _, node := range plan.Others {
		if len(node.Roles) > 0 {
			former = append(former, node.Name)
		}
	}
	if len(former) > 0 {
		question += " " + strings.Join(former, ", ") + " will be removed"
		if !options.NoFence {
			question += ", and shut down on coming back"
		}
		question += "."
	}
	return question
}

func describeRecovery(result selfhost.Recovered, took time.Duration) string {
	var text strings.Builder
	if result.Earlier {
		fmt.Fprintf(&text, "An earlier run recovered the cluster on %s (%s), and it is well. Nothing was restored now.\n", result.Node, result.Address)
	} else {
		fmt.Fprintf(&text, "The cluster is recovered on %s (%s) and safe to reboot, after %.0fs.\n", result.Node, result.Address, took.Seconds())
	}
	fmt.Fprintf(&text, "  export KUBECONFIG=%s\n", result.Kubeconfig)
	if len(result.Aside) > 0 {
		fmt.Fprintf(&text, "What this machine had is in %s.\n", strings.Join(result.Aside, " and "))
	}
	text.WriteString("etcd has a new CA, so take a snapshot now, and rebuild the asset directory: bootstrap recover --recovery-dir DIR\n")
	for _, warning := range result.Warnings {
		fmt.Fprintf(&text, "warning: %s\n", warning)
	}
	heading := ""
	for _, node := range result.Others {
		next := "Run this on each worker within five minutes, after which Kubernetes evicts the pods of a node that it cannot hear:"
		if len(node.Roles) > 0 {
			next = "The former servers are removed. To have each again, or a blank machine in its place:"
		}
		if next != heading {
			heading = next
			fmt.Fprintf(&text, "\n%s\n", heading)
		}
		fmt.Fprintf(&text, "  on %s: %s\n", node.Name, node.Command)
		if node.Invite != "" {
			fmt.Fprintf(&text, "    and then what this prints here: %s\n", node.Invite)
		}
	}
	return text.String()
}

func (f *recoverFlags) runRebuild(command *cobra.Command) (err error) {
	options := f.rebuild
	if options.Saved, err = f.source(); err != nil {
		return err
	}
	if options.DryRun = *f.dryRun; options.Open == nil && len(options.Etcd.Servers) == 0 {
		if options.API, err = f.credentials.load(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(command.Context(), *f.timeout)
	defer cancel()
	result, err := selfhost.Rebuild(ctx, options)
	if err != nil {
		return blameInput(err)
	}
	if f.output.isJSON() {
		return printJSON(command.OutOrStdout(), result)
	}
	for _, warning := range result.Warnings {
		command.PrintErrln("warning:", warning)
	}
	text := fmt.Sprintf("would write the assets of cluster %s, Kubernetes %s, to %s\n", result.Name, result.KubernetesVersion, result.Dir)
	if !result.DryRun {
		text = fmt.Sprintf("The assets of cluster %s, Kubernetes %s, are in %s\nKeep this directory safe: it holds the cluster's keys. To mend the first master, or to start one on an external etcd:\n  %s\n",
			result.Name, result.KubernetesVersion, result.Dir, shell.Quote("bootstrap", "start", "--asset-dir", result.Dir))
		if result.Database != "" {
			text += "The snapshot's data is in " + result.Database + ", as etcdctl would have saved it.\n"
		}
	}
	_, err = fmt.Fprint(command.OutOrStdout(), text)
	return err
}
