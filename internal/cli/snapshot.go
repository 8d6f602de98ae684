package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/blob"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotops"
)

// settingsLimit is how long the cluster is waited for when it would only spare the user a flag.
const settingsLimit = 5 * time.Second

func snapshotCommand() *cobra.Command {
	command := &cobra.Command{Use: "snapshot", Short: "Back up the cluster's data, keys and configuration"}
	command.AddCommand(keygenCommand(), snapshotSaveCommand(), snapshotListCommand(), snapshotVerifyCommand())
	return command
}

func keygenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "keygen",
		Short: "Make the key to which snapshots are encrypted",
		Long: `Make the key to which snapshots are encrypted.

The cluster gets only its public half, as one of snapshots.recipients. Keep the key itself away from
the cluster: nothing can be restored without it.`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(command)
	file := command.Flags().String("file", "", "write the key to this new `file`, and print its public half (default: print the key)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		key, recipient, err := snapshot.NewKey(time.Now())
		if err != nil {
			return err
		}
		report := struct {
			Recipient string `json:"recipient"`
			File      string `json:"file,omitempty"`
			Identity  string `json:"identity,omitempty"`
		}{Recipient: recipient, File: *file}
		if *file == "" {
			report.Identity = string(key)
		} else if _, err := durable.Create(*file, bytes.NewReader(key)); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists, and a key is never replaced: snapshots may depend on it\n  name another file", *file)
		} else if err != nil {
			return err
		}
		switch {
		case output.isJSON():
			return printJSON(command.OutOrStdout(), report)
		case *file == "":
			command.PrintErrln("Public key:", recipient)
			_, err = command.OutOrStdout().Write(key)
		default:
			_, err = fmt.Fprintln(command.OutOrStdout(), recipient)
		}
		return err
	}
	return command
}

// snapshotFlags are those of every command that goes to a destination.
type snapshotFlags struct {
	output      *format
	credentials *kubeconfig
	storage     *storage
	timeout     *time.Duration
}

func newSnapshotFlags(command *cobra.Command, timeout time.Duration) snapshotFlags {
	return snapshotFlags{outputFlag(command), kubeconfigFlag(command), storageFlags(command), timeoutFlag(command, timeout, "the cluster and the storage")}
}

// within gives work the time that --timeout allows.
func (f snapshotFlags) within(command *cobra.Command, work func(context.Context, *progress.Display) error) error {
	ctx, cancel := context.WithTimeout(command.Context(), *f.timeout)
	defer cancel()
	return blameTimeout(ctx, *f.timeout, work(ctx, progress.New(command.ErrOrStderr())))
}

func (f snapshotFlags) connect(ctx context.Context, display *progress.Display) (*snapshotops.Cluster, error) {
	access, err := f.credentials.load()
	if err != nil {
		return nil, err
	}
	return snapshotops.Connect(ctx, access, display)
}

// reach is locate for reading, which must work when the cluster is gone. The cluster is asked only for what is missing.
func (f snapshotFlags) reach(ctx context.Context, display *progress.Display, text string) (blob.Location, blob.Options, error) {
	location, options, err := f.storage.locate(text)
	if err != nil || !location.Remote() || options.HasKey() && options.Endpoint != "" {
		return location, options, err
	}
	if _, err := f.credentials.rules(); err != nil {
		return location, options, nil
	}
	ctx, cancel := context.WithTimeout(ctx, settingsLimit)
	defer cancel()
	cluster, err := f.connect(ctx, display)
	if err != nil {
		display.Note("going on without the cluster's own endpoint and credentials: " + err.Error())
		return location, options, nil
	}
	options, err = cluster.Complete(ctx, location, options)
	return location, options, err
}
