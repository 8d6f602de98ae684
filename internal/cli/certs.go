package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/keyops"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/progress"
)

func certsCommand() *cobra.Command {
	command := &cobra.Command{Use: "certs", Short: "List or renew the cluster's certificates"}
	command.AddCommand(certsCheckCommand(), certsRenewCommand())
	return command
}

// runWithKeys adds the flags by which a command reaches the cluster, and makes run its work.
func runWithKeys(command *cobra.Command, preset time.Duration, run func(context.Context, *keyops.Operator, []string) error) {
	access, timeout := kubeconfigFlag(command), timeoutFlag(command, preset, "the nodes")
	command.RunE = func(command *cobra.Command, args []string) error {
		api, err := access.connect()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		return run(ctx, keyops.New(api, progress.New(command.ErrOrStderr())), args)
	}
}

// harmlessChangeFlags are for a command that changes a cluster and loses nothing that it needs, and so asks no question.
func harmlessChangeFlags(command *cobra.Command) (dryRun *bool) {
	command.Flags().BoolP("yes", "y", false, "has no effect, since this command never asks")
	return dryRunFlag(command, "say what would be done")
}

func certsCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "List every certificate in the cluster, and when it expires",
		Long: `List every certificate in the cluster, and when it expires.

The exit status is 0 only if every node answers, and every certificate can be used now.`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(command)
	runWithKeys(command, 2*time.Minute, func(ctx context.Context, operator *keyops.Operator, _ []string) error {
		inventory, err := operator.Check(ctx)
		switch {
		case err != nil:
			return err
		case output.isJSON():
			err = printJSON(command.OutOrStdout(), inventory)
		default:
			err = printInventory(command.OutOrStdout(), inventory)
		}
		if err == nil && !inventory.Valid {
			return errReported
		}
		return err
	})
	return command
}

// printInventory shows only once what nobody renews and all nodes share.
func printInventory(out io.Writer, inventory keyops.Inventory) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NODE\tCERTIFICATE\tISSUER\tEXPIRES\tDAYS LEFT\tRENEWED BY")
	shown := map[string]bool{}
	for _, c := range inventory.Certificates {
		node, expires, left := c.Node, "", ""
		if identity := c.Name + c.Issuer + c.Serial; c.RenewedBy == credentials.ByNobody && c.Serial != "" {
			if shown[identity] {
				continue
			}
			node, shown[identity] = "", true
		}
		if !c.NotAfter.IsZero() {
			expires, left = c.NotAfter.UTC().Format(time.DateOnly), "expired"
		}
		if until := time.Until(c.NotAfter); until > 0 {
			left = fmt.Sprint(int(until.Hours() / 24))
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", dash(node), strings.TrimPrefix(c.Name, layout.PKI+"/"), dash(c.Issuer), dash(expires), cmp.Or(left, "unknown"), c.RenewedBy)
	}
	_ = table.Flush()
	writeProblems(&text, "Problems", inventory.Problems)
	writeProblems(&text, "Warnings", inventory.Warnings)
	_, err := io.WriteString(out, text.String())
	return err
}

func certsRenewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "renew [NODE...]",
		Short: "Renew certificates now, node by node, and check that they are served",
		Long: `Renew certificates now, node by node, and check that they are served.

Nodes do this by themselves well before a certificate expires. Only each node's kubelet is
restarted, and its pods go on running. The authorities are not renewed, and the earlier certificates
stay valid until they expire.`,
		Args: func(command *cobra.Command, names []string) (err error) {
			for i := range names {
				err = errors.Join(err, oneNode(command, names[i:i+1]))
			}
			return err
		},
	}
	output, dryRun := outputFlag(command), harmlessChangeFlags(command)
	runWithKeys(command, time.Hour, func(ctx context.Context, operator *keyops.Operator, nodes []string) error {
		renewal, err := operator.Renew(ctx, nodes, *dryRun)
		if err != nil {
			renewal.Error = err.Error()
		}
		if output.isJSON() {
			err = errors.Join(err, printJSON(command.OutOrStdout(), renewal))
		} else {
			err = errors.Join(err, printRenewal(command.OutOrStdout(), renewal))
		}
		if err == nil && len(renewal.Problems) > 0 {
			return errReported
		}
		return err
	})
	return command
}

func printRenewal(out io.Writer, renewal keyops.Renewal) error {
	var text strings.Builder
	for _, node := range renewal.Nodes {
		if renewal.DryRun {
			fmt.Fprintf(&text, "would renew %d certificates on %s, and restart its kubelet\n", len(node.Certificates), node.Name)
		} else {
			fmt.Fprintf(&text, "%s has %d new certificates.\n", node.Name, len(node.Certificates))
		}
	}
	writeProblems(&text, "Not renewed", renewal.Problems)
	_, err := io.WriteString(out, text.String())
	return err
}
