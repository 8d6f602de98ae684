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
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/outboundnode"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/token"
	"keelson.dev/keelson/pkg/config"
)

// A server's token leads to the cluster's keys, so by default it is good for less time.
const (
	workerTokenLife = 24 * time.Hour
	serverTokenLife = 2 * time.Hour
)

func tokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "token", Short: "Make, list or revoke the tokens with which machines join"}
	command.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenDeleteCommand())
	return command
}

// tokenStoreFlags adds the flags by which a command reaches the tokens, and returns the way to use them.
func tokenStoreFlags(command *cobra.Command) func(use func(context.Context, token.Store) error) error {
	credentials := kubeconfigFlag(command)
	timeout := timeoutFlag(command, 30*time.Second, "the API")
	return func(use func(context.Context, token.Store) error) error {
		access, err := credentials.load()
		if err != nil {
			return err
		}
		client, err := corev1client.NewForConfig(access)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		return use(ctx, token.Store{Client: client})
	}
}

func tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create [--role ROLE] [--node N] [--ttl D] [--cloud-init [--download ADDRESS]]",
		Short: "Make a token, and print the whole command that joins a machine",
		Long: `Make a token, and print the whole command that joins a machine.

Any number of machines can use it until it expires. Whoever has a token for any role but worker can
obtain the cluster's keys.`,
		Args: cobra.NoArgs,
	}
	flags, output, withStore := command.Flags(), outputFlag(command), tokenStoreFlags(command)
	roleText := flags.String("role", string(token.Worker), "the `role` that the machine gets: control-plane, api, etcd or worker")
	node := flags.String("node", "", "make the token good for this node `name` only")
	ttl := flags.Duration("ttl", 0, "how long the token is good for (default: 24h for a worker, and 2h for other roles)")
	cloudInit := flags.Bool("cloud-init", false, "print user data that joins a machine at its first boot")
	readDownload := downloadFlags(command)
	dryRun := dryRunFlag(command, "say what would be made")
	command.MarkFlagsMutuallyExclusive("cloud-init", "output")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		role, known := token.ParseRole(*roleText)
		switch {
		case !known:
			return usagef("--role %q: want control-plane, api, etcd or worker", *roleText)
		case flags.Changed("ttl") && *ttl <= 0:
			return usagef("--ttl must be more than zero: every token expires")
		case *ttl == 0 && role == token.Worker:
			*ttl = workerTokenLife
		case *ttl == 0:
			*ttl = serverTokenLife
		}
		// An unset shell variable must not quietly give a token for every name.
		name := ""
		if flags.Changed("node") {
			if name, err = config.NodeName(*node); err != nil {
				return usagef("--node %q: %w", *node, err)
			}
		}
		download, err := readDownload(*cloudInit)
		if err != nil {
			return err
		}
		return withStore(func(ctx context.Context, store token.Store) error {
			store.DryRun = *dryRun
			if download != (token.Download{}) {
				settings, err := outboundnode.Fetch(ctx, store.Client)
				if err != nil && !errors.Is(err, outboundnode.ErrUnpublished) {
					return fmt.Errorf("cannot learn which proxy the download needs: %w", err)
				}
				download = download.Through(settings.Proxy)
			}
			invitation, err := store.Create(ctx, role, name, time.Now().Add(*ttl))
			if err != nil {
				return err
			}
			if *cloudInit && !flags.Changed("ttl") {
				_, _ = fmt.Fprintf(command.ErrOrStderr(), "note: no machine can join with this after %s; for a scaling group, give a longer --ttl\n", invitation.Expires.Format(time.RFC3339))
			}
			return printInvitation(command.OutOrStdout(), invitation, output.isJSON(), *cloudInit, download)
		})
	}
	return command
}

func printInvitation(out io.Writer, invitation token.Invitation, asJSON, cloudInit bool, download token.Download) error {
	text := shell.Quote(invitation.Command()...)
	switch dryRun := invitation.Token == ""; {
	case asJSON && dryRun:
		return printJSON(out, invitation)
	case asJSON:
		return printJSON(out, struct {
			token.Invitation
			Command string `json:"command"`
		}{invitation, text})
	case dryRun:
		text = fmt.Sprintf("would create a %s token for %s, good until %s", invitation.Role, strings.Join(invitation.Addresses, ","), invitation.Expires.Format(time.RFC3339))
	case cloudInit:
		var err error
		if text, err = invitation.CloudInit(download); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(out, text)
	return err
}

func tokenListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the join tokens, without their secrets", Args: cobra.NoArgs}
	output, withStore := outputFlag(command), tokenStoreFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return withStore(func(ctx context.Context, store token.Store) error {
			entries, err := store.List(ctx)
			if err != nil {
				return err
			}
			if output.isJSON() {
				return printJSON(command.OutOrStdout(), entries)
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			_, _ = fmt.Fprintln(table, "ID\tROLE\tNODE\tEXPIRES")
			for _, entry := range entries {
				_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", entry.ID, entry.Role, dash(entry.Node), describeExpiry(entry.Expires))
			}
			return table.Flush()
		})
	}
	return command
}

func describeExpiry(expires time.Time) string {
	switch left := time.Until(expires); {
	case expires.IsZero():
		return "never"
	case left <= 0:
		return expires.Format(time.RFC3339) + " (expired)"
	default:
		return fmt.Sprintf("%s (in %s)", expires.Format(time.RFC3339), left.Round(time.Second))
	}
}

func tokenDeleteCommand() *cobra.Command {
	command := &cobra.Command{Use: "delete ID", Short: "Revoke a token; the nodes that joined with it stay", Args: cobra.ExactArgs(1)}
	output, withStore := outputFlag(command), tokenStoreFlags(command)
	dryRun := dryRunFlag(command, "say what would be done")
	command.RunE = func(command *cobra.Command, args []string) error {
		id, err := token.ParseID(args[0])
		if err != nil {
			return usageError{err}
		}
		return withStore(func(ctx context.Context, store token.Store) error {
			store.DryRun = *dryRun
			entry, err := store.Delete(ctx, id)
			switch {
			case err != nil:
			case output.isJSON():
				err = printJSON(command.OutOrStdout(), entry)
			case *dryRun:
				_, err = fmt.Fprintln(command.OutOrStdout(), "would delete token", id)
			default:
				_, err = fmt.Fprintf(command.OutOrStdout(), "Token %s is deleted.\n", id)
			}
			return err
		})
	}
	return command
}
