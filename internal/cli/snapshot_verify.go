package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/blob"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
	"keelson.dev/keelson/internal/snapshotstore"
	"keelson.dev/keelson/pkg/config"
)

// verifyReport is the JSON of `bootstrap snapshot verify`.
type verifyReport struct {
	Verified bool               `json:"verified"`
	Location string             `json:"location"`
	Manifest *snapshot.Manifest `json:"manifest,omitempty"`
	Contents *restore.Contents  `json:"contents,omitempty"`
	Error    string             `json:"error,omitempty"`
}

func snapshotVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify SRC",
		Short: "Restore a snapshot into the embedded etcd, and read all that it holds",
		Long: `Restore a snapshot into the embedded etcd, and read all that it holds.

SRC is a snapshot, or a destination whose newest snapshot is meant. The cluster is not touched, and
need not exist. The decrypted files lie in a private directory until the command ends.`,
		Args: cobra.ExactArgs(1),
	}
	flags := newSnapshotFlags(command, time.Hour)
	identity := identityFlag(command)
	scratch := command.Flags().String("scratch-dir", "", "a `directory` with room for a little over twice the database (default: $TMPDIR)")
	command.RunE = func(command *cobra.Command, args []string) error {
		identities, err := snapshot.ReadIdentities(*identity)
		if err != nil {
			return usageError{err}
		}
		report := verifyReport{Location: args[0]}
		err = flags.within(command, func(ctx context.Context, display *progress.Display) error {
			source, options, err := flags.reach(ctx, display, args[0])
			if err != nil {
				return err
			}
			return report.verify(ctx, display, source, options, identities, *scratch)
		})
		if errors.As(err, &usageError{}) {
			return err
		}
		if report.Verified = err == nil; err != nil {
			report.Error, err = err.Error(), fmt.Errorf("%s is not verified: %w", report.Location, err)
		}
		if flags.output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), report))
		}
		if err == nil {
			report.print(command.OutOrStdout())
		}
		return err
	}
	return command
}

func (r *verifyReport) verify(ctx context.Context, display *progress.Display, source blob.Location, options blob.Options, identities []age.Identity, scratch string) (err error) {
	if scratch, err = filepath.Abs(cmp.Or(scratch, os.TempDir())); err == nil {
		scratch, err = os.MkdirTemp(scratch, "keelson-verify-")
	}
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, syscall.ENOSPC) {
			err = fmt.Errorf("%w\n  make room, or name a directory on another disk with --scratch-dir", err)
		}
		err = errors.Join(err, os.RemoveAll(scratch))
	}()
	dir := filepath.Join(scratch, "snapshot")
	return runSteps(ctx, display, []step{
		{"Decrypt and unpack the snapshot", func(ctx context.Context) error {
			content, found, err := snapshotstore.Open(ctx, source, options)
			if r.Location = found.String(); err != nil {
				return err
			}
			defer content.Close()
			manifest, err := snapshot.Extract(content, identities, dir)
			if err == nil {
				r.Manifest = &manifest
			}
			return err
		}},
		{"Check the keys and the configuration", func(context.Context) error {
			_, err := config.Load(filepath.Join(dir, snapshot.ConfigFile))
			return errors.Join(err, credentials.InstallAuthorities(layout.Root(filepath.Join(scratch, "node")), dir))
		}},
		{"Restore the database and read every object", func(ctx context.Context) error {
			contents, err := restore.Check(ctx, filepath.Join(dir, snapshot.DatabaseFile), filepath.Join(dir, snapshot.EncryptionFile), scratch)
			if err != nil {
				return err
			}
			if r.Contents = &contents; len(contents.Damaged) > 0 {
				display.Note(fmt.Sprintf("%d values are not Kubernetes objects, and would be restored as they are; the first is %s", len(contents.Damaged), contents.Damaged[0]))
			}
			if contents.BehindKMS > 0 {
				display.Note(fmt.Sprintf("%d objects were not read, since only your KMS plug-in can decrypt them", contents.BehindKMS))
			}
			return nil
		}},
	})
}

func (r *verifyReport) print(out io.Writer) {
	m, c := r.Manifest, r.Contents
	fmt.Fprintf(out, "Verified:  %s\nTaken:     %s on %s (%s)\nCluster:   %s, Kubernetes %s, Keelson %s\n",
		r.Location, m.Time.Format(time.RFC3339), m.Node, m.Kind, m.Cluster, m.Kubernetes, m.Keelson)
	fmt.Fprintf(out, "etcd:      %s, revision %d, %s\nObjects:   %d read, %d of them Secrets\nNodes:     %s\n",
		m.Etcd.Version, c.Revision, snapshotplan.Size(m.Etcd.Size), c.Objects, c.Secrets, dash(strings.Join(c.Nodes, ", ")))
}
