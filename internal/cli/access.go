package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/access"
	"keelson.dev/keelson/internal/shell"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/yamltext"
)

func kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig with new credentials, and a context for each master",
		Long: `Print a kubeconfig with new credentials, and a context for each master.

With no --user it is an administrator's. The key is made here, and goes only to standard output. A
certificate cannot be revoked: it is good until its --ttl is over.`,
		Args: cobra.NoArgs,
	}
	var request access.Request
	output, credentials, flags := outputFlag(command), kubeconfigFlag(command), command.Flags()
	flags.StringVar(&request.Server, "server", "", "the `URL` of the current context (default: the endpoint, or else a master)")
	flags.StringVar(&request.User, "user", "", "the user's `name` (default: "+access.AdminUser+", in the group "+access.AdminGroup+")")
	flags.StringArrayVar(&request.Groups, "group", nil, "a `group` of the --user; may be repeated")
	flags.DurationVar(&request.TTL, "ttl", 30*24*time.Hour, "how long the certificate is valid")
	dryRun := dryRunFlag(command, "say what would be issued")
	timeout := timeoutFlag(command, time.Minute, "the certificate")
	command.RunE = func(command *cobra.Command, _ []string) error {
		// An empty --user, as from an unset variable, must not make an administrator.
		forAdmin := !flags.Changed("user")
		if forAdmin && len(request.Groups) > 0 {
			return usagef("--group needs --user")
		} else if forAdmin {
			request.User, request.Groups = access.AdminUser, []string{access.AdminGroup}
		}
		if err := request.Check(); err != nil {
			return usageError{err}
		}
		api, err := credentials.connect()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		cluster, err := access.Describe(ctx, api)
		if err != nil {
			return err
		}
		entrances, err := cluster.Entrances(request.Server)
		if err != nil {
			return err
		}
		isAdmin, err := access.IsAdmin(ctx, api, request)
		if err != nil {
			return err
		} else if forAdmin && !isAdmin {
			return fmt.Errorf("the group %s is not bound to cluster-admin\n  run: %s", access.AdminGroup, status.Reapply)
		}
		if request.Server != "" && !cluster.Covers(request.Server) {
			command.PrintErrf("warning: the API servers' certificates may not be good for %s; api.altNames in the configuration adds a name\n", request.Server)
		}
		if *dryRun {
			command.PrintErrln(rightsOf(request, isAdmin))
			report := issueReport{DryRun: true, User: request.User, Groups: append([]string{}, request.Groups...)}
			for _, entrance := range entrances {
				report.Servers = append(report.Servers, entrance.Cluster.Server)
			}
			return report.print(command.OutOrStdout(), output)
		}
		issued, err := access.Issue(ctx, api, request)
		if err != nil {
			return err
		}
		file, err := cluster.Kubeconfig(request, issued)
		if err != nil {
			return err
		}
		command.PrintErrf("The certificate is valid until %s.\n%s\n", issued.Cert.NotAfter.UTC().Format(time.RFC3339), rightsOf(request, isAdmin))
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), file)
		}
		text, err := yamltext.Marshal(file)
		if err == nil {
			_, err = command.OutOrStdout().Write(text)
		}
		return err
	}
	return command
}

// issueReport is what a dry run of `bootstrap kubeconfig` prints.
type issueReport struct {
	DryRun  bool     `json:"dryRun"`
	User    string   `json:"user"`
	Groups  []string `json:"groups"`
	Servers []string `json:"servers"`
}

func (r issueReport) print(out io.Writer, output *format) error {
	if output.isJSON() {
		return printJSON(out, r)
	}
	_, err := fmt.Fprintf(out, "would issue a certificate for %s, with contexts for %s\n", r.User, strings.Join(r.Servers, ", "))
	return err
}

var notInNames = regexp.MustCompile(`[^\w@.:-]+`)

func rightsOf(r access.Request, isAdmin bool) string {
	if isAdmin {
		return r.User + " is an administrator, and may do everything in this cluster."
	}
	subjects := "that name"
	if len(r.Groups) > 0 {
		subjects += " or to " + strings.Join(r.Groups, ", ")
	}
	return fmt.Sprintf("%s has only the rights that are bound to %s. To give some, for instance:\n  kubectl create clusterrolebinding view-%s --clusterrole=view --user=%s",
		r.User, subjects, notInNames.ReplaceAllString(r.User, "-"), shell.Quote(r.User))
}
