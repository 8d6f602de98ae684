package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"keelson.dev/keelson/internal/blob"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/snapshotstore"
)

// snapshotsReport is the JSON of save and list.
type snapshotsReport struct {
	Snapshots []snapshotplan.Saved `json:"snapshots"`
}

const noDestination = "give DEST: a path, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX; the cluster has no snapshots.destination"

func snapshotSaveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "save [DEST]",
		Short: "Take a snapshot now, and print where it is",
		Long: `Take a snapshot now, and print where it is.

A master encrypts it, and this machine stores it in DEST: a directory, s3://BUCKET/PREFIX or
gs://BUCKET/PREFIX. A DEST that ends in .age is the file's own name. With no DEST, the masters store
it in snapshots.destination. Nothing is ever replaced, and retention leaves it alone.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := newSnapshotFlags(command, time.Hour)
	recipients := command.Flags().StringSlice("recipient", nil, "a public `key` to encrypt to; may be repeated (default: snapshots.recipients)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(*recipients) > 0 {
			if _, err := snapshot.ParseRecipients(*recipients); err != nil {
				return usagef("--recipient: %w", err)
			}
		}
		if len(args) == 0 && (len(*recipients) > 0 || *flags.storage != storage{}) {
			return usagef("with no DEST the masters go by the configuration, so --recipient, --endpoint, --endpoint-ca and --region need one")
		}
		var saved []snapshotplan.Saved
		if err := flags.within(command, func(ctx context.Context, display *progress.Display) (err error) {
			display.Begin(1, 1, "Take a snapshot")
			defer func() { display.End(err) }()
			if len(args) == 0 {
				saved, err = saveOnMasters(ctx, flags, display)
			} else {
				saved, err = saveHere(ctx, flags, display, args[0], *recipients)
			}
			return err
		}); err != nil {
			return err
		}
		if flags.output.isJSON() {
			return printJSON(command.OutOrStdout(), snapshotsReport{saved})
		}
		for _, one := range saved {
			fmt.Fprintln(command.OutOrStdout(), one.Where())
		}
		return nil
	}
	return command
}

func saveOnMasters(ctx context.Context, flags snapshotFlags, display *progress.Display) ([]snapshotplan.Saved, error) {
	cluster, err := flags.connect(ctx, display)
	if err != nil {
		return nil, err
	}
	if cluster.Settings == nil {
		return nil, usagef(noDestination)
	}
	return cluster.SaveOnMasters(ctx, snapshotplan.Manual)
}

func saveHere(ctx context.Context, flags snapshotFlags, display *progress.Display, destination string, recipients []string) ([]snapshotplan.Saved, error) {
	location, options, err := flags.storage.locate(destination)
	if err != nil {
		return nil, err
	}
	cluster, err := flags.connect(ctx, display)
	if err != nil {
		return nil, err
	}
	if len(recipients) == 0 {
		if cluster.Settings == nil {
			return nil, usagef("a snapshot holds the cluster's keys, and needs a public key to be encrypted to\n" +
				"  make one, and give it to --recipient or put it in snapshots.recipients: bootstrap snapshot keygen --file FILE")
		}
		recipients = cluster.Settings.Recipients
	}
	if options, err = cluster.Complete(ctx, location, options); err != nil {
		return nil, err
	}
	var file string
	if strings.HasSuffix(location.Path, snapshotplan.EncryptedSuffix) {
		location, file = location.Split()
	}
	store, err := snapshotstore.At(location, options)
	if err != nil {
		return nil, err
	}
	saved, err := cluster.Save(ctx, store, file, recipients)
	if err != nil {
		return nil, fmt.Errorf("no snapshot was saved, and those in %s are as they were: %w", location, err)
	}
	return []snapshotplan.Saved{saved}, nil
}

func snapshotListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list [DEST]",
		Short: "List the snapshots in a destination, oldest first",
		Long: `List the snapshots in a destination, oldest first.

DEST is a directory on this machine, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX, and needs neither the
cluster nor the key. With no DEST it is snapshots.destination, as the masters see it.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := newSnapshotFlags(command, 2*time.Minute)
	command.RunE = func(command *cobra.Command, args []string) error {
		var found []snapshotplan.Saved
		if err := flags.within(command, func(ctx context.Context, display *progress.Display) (err error) {
			if len(args) == 0 {
				found, err = listOnMasters(ctx, flags, display)
			} else {
				found, err = listHere(ctx, flags, display, args[0])
			}
			return err
		}); err != nil {
			return err
		}
		if flags.output.isJSON() {
			return printJSON(command.OutOrStdout(), snapshotsReport{found})
		}
		return printSnapshots(command.OutOrStdout(), found, time.Now())
	}
	return command
}

func listOnMasters(ctx context.Context, flags snapshotFlags, display *progress.Display) ([]snapshotplan.Saved, error) {
	cluster, err := flags.connect(ctx, display)
	if err != nil {
		return nil, err
	}
	if cluster.Settings == nil {
		return nil, usagef(noDestination)
	}
	return cluster.ListOnMasters(ctx)
}

func listHere(ctx context.Context, flags snapshotFlags, display *progress.Display, destination string) ([]snapshotplan.Saved, error) {
	location, options, err := flags.reach(ctx, display, destination)
	if err != nil {
		return nil, err
	}
	if err := checkExists(location); err != nil {
		return nil, err
	}
	store, err := snapshotstore.At(location, options)
	if err != nil {
		return nil, err
	}
	return store.List(ctx)
}

// checkExists keeps a mistyped path from passing for an empty directory.
func checkExists(location blob.Location) error {
	if _, err := os.Stat(location.Path); !location.Remote() && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("this machine has no %s\n  to see what the masters have: bootstrap snapshot list", location)
	}
	return nil
}

func printSnapshots(out io.Writer, found []snapshotplan.Saved, now time.Time) error {
	if len(found) == 0 {
		_, err := fmt.Fprintln(out, "No snapshots.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "AGE\tKIND\tSIZE\tSNAPSHOT")
	for _, saved := range found {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", duration.HumanDuration(max(now.Sub(saved.Time), 0)), saved.Kind, snapshotplan.Size(saved.Size), saved.Where())
	}
	return table.Flush()
}
