package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/keyops"
)

func secretsCommand() *cobra.Command {
	command := &cobra.Command{Use: "secrets", Short: "Look after the encryption of Secrets"}
	command.AddCommand(rotateKeyCommand())
	return command
}

func rotateKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate-key",
		Short: "Encrypt every Secret with a new key, and delete the old one",
		Long: `Encrypt every Secret with a new key, and delete the old one.

Nothing is restarted, and every Secret is readable throughout. It takes two or three minutes, since
an API server reads its keys once a minute. If it is cut short, running it again finishes the same
rotation. It is refused while a server or its etcd member is down, joining or leaving.`,
		Args: cobra.NoArgs,
	}
	output, dryRun := outputFlag(command), harmlessChangeFlags(command)
	runWithKeys(command, time.Hour, func(ctx context.Context, operator *keyops.Operator, _ []string) error {
		rotation, err := operator.Rotate(ctx, *dryRun)
		if err != nil {
			rotation.Error = err.Error()
		} else if rotation.Done {
			printNotes(command.ErrOrStderr(),
				"earlier snapshots and the asset directory lack the new key; take a snapshot now, or keep a copy of a master's "+credentials.EncryptionFile)
		}
		if len(rotation.Copies) > 0 {
			printNotes(command.ErrOrStderr(),
				"these hold earlier keys and are not encrypted; delete them when you no longer need them:\n  "+strings.Join(rotation.Copies, "\n  "))
		}
		if output.isJSON() {
			return errors.Join(err, printJSON(command.OutOrStdout(), rotation))
		} else if err != nil {
			return err
		}
		return printRotation(command.OutOrStdout(), rotation)
	})
	return command
}

func printRotation(out io.Writer, rotation keyops.Rotation) error {
	var text strings.Builder
	servers := strings.Join(rotation.Servers, ", ")
	switch {
	case rotation.DryRun && rotation.Resumed:
		fmt.Fprintf(&text, "would finish the rotation that has begun on %s:\n  %s\n", servers, strings.Join(rotation.Steps, "\n  "))
	case rotation.DryRun:
		fmt.Fprintf(&text, "would rotate the key on %s:\n  %s\n", servers, strings.Join(rotation.Steps, "\n  "))
	case rotation.Resumed:
		text.WriteString("Finished the rotation that an earlier run began.\n")
		fallthrough
	default:
		fmt.Fprintf(&text, "Every Secret is encrypted with the key %s, and the old key is gone from encryption.yaml on %s.\n", rotation.Key, servers)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
