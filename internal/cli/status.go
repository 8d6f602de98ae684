package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Say whether the cluster is healthy and safe to reboot",
		Long: `Say whether the cluster is healthy and safe to reboot.

It also says how to mend what is not. The exit status is 0 only if the cluster is healthy.`,
		Args: cobra.NoArgs,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	local := command.Flags().Bool("local", false, "explain this node from its disk and runtime alone, with no API")
	timeout := timeoutFlag(command, 30*time.Second, "answers")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		found, err := findStatus(ctx, *local, credentials)
		switch {
		case err != nil:
			return err
		case output.isJSON():
			err = printJSON(command.OutOrStdout(), found)
		default:
			err = printStatus(command.OutOrStdout(), found)
		}
		if err == nil && !found.Healthy {
			return errReported
		}
		return err
	}
	return command
}

func findStatus(ctx context.Context, local bool, credentials *kubeconfig) (status.Status, error) {
	if local {
		report, err := inspect.Node{}.Report(ctx)
		return status.OfNode(report), err
	}
	config, err := credentials.load()
	if err != nil {
		return status.Status{}, err
	}
	surveyor, err := survey.New(config)
	if err != nil {
		return status.Status{}, err
	}
	return surveyor.Resolving(net.DefaultResolver).Status(ctx), nil
}

func printStatus(out io.Writer, s status.Status) error {
	var text strings.Builder
	yesNo := map[bool]string{true: "yes", false: "no"}
	fmt.Fprintf(&text, "Healthy:      %s\nReboot-safe:  %s\n", yesNo[s.Healthy], yesNo[s.RebootSafe])
	writeEtcd(&text, "etcd:", &s.Etcd)
	writeEtcd(&text, "etcd-events:", s.EventsEtcd)
	if s.Snapshots != nil {
		fmt.Fprintf(&text, "Snapshot:     %s\n", s.Snapshots)
	}
	if len(s.Nodes) > 0 {
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "\nNODE\tCOMPONENT\tSERVED BY\tREADY\tREVISION\tCHECKPOINT")
		for _, node := range s.Nodes {
			for _, c := range node.Components {
				_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", node.Name, c.Name, c.ServedBy, yesNo[c.Ready], dash(c.Revision), dash(c.Checkpoint))
			}
		}
		_ = table.Flush()
	}
	for _, node := range s.Nodes {
		for _, c := range node.Components {
			if len(c.Contenders) > 0 {
				fmt.Fprintf(&text, "\n%s:\n", c.Name)
			}
			for _, contender := range c.Contenders {
				fmt.Fprintf(&text, "  %s %s\n", strings.TrimSpace(contender.Role+" "+contender.Revision), contender.State)
			}
		}
	}
	writeProblems(&text, "Problems", s.Problems)
	writeProblems(&text, "Warnings", s.Warnings)
	_, err := io.WriteString(out, text.String())
	return err
}

func writeEtcd(text *strings.Builder, title string, etcd *status.Etcd) {
	if etcd == nil || len(etcd.Members) == 0 {
		return
	}
	healthy, learners := 0, ""
	for _, member := range etcd.Members {
		if member.Healthy {
			healthy++
		}
		if member.Learner {
			learners += "; " + member.Name + " is a learner"
		}
	}
	fmt.Fprintf(text, "%-13s %d of %d members healthy; tolerates the loss of %d%s\n", title, healthy, len(etcd.Members), etcd.Tolerates, learners)
}

func writeProblems(text *strings.Builder, title string, problems []status.Problem) {
	if len(problems) > 0 {
		fmt.Fprintf(text, "\n%s:\n", title)
	}
	for _, problem := range problems {
		fmt.Fprintf(text, "  %s\n", strings.ReplaceAll(problem.String(), "\n", "\n  "))
	}
}

func dash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}
