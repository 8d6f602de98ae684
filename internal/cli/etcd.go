package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/defrag"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/internal/wake"
)

const reclaimLocally = "on a node with an etcd member, this needs no API and no checkpointer: bootstrap etcd reclaim --local"

func etcdCommand() *cobra.Command {
	command := &cobra.Command{Use: "etcd", Short: "Look after the cluster's database"}
	command.AddCommand(reclaimCommand())
	return command
}

func reclaimCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reclaim",
		Short: "Give back the space that etcd no longer uses, and let a full database take writes again",
		Long: `Give back the space that etcd no longer uses, and let a full database take writes again.

It drops the history of changes, and defragments one member at a time. No object is deleted. A
member answers nothing while it is defragmented, so with one member the API pauses.`,
		Args: cobra.NoArgs,
	}
	output, credentials := outputFlag(command), kubeconfigFlag(command)
	local := command.Flags().Bool("local", false, "use this node's own credentials for etcd, and no API")
	dryRun := dryRunFlag(command, "show the members' sizes")
	timeout := timeoutFlag(command, 15*time.Minute, "the members")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		display, ask := progress.New(command.ErrOrStderr()), askOwnEtcd
		if !*local {
			api, err := credentials.connect()
			if err != nil {
				return err
			}
			ask = (&etcdNodes{api: api}).ask
		}
		outcomes, err := defrag.Reclaim{Ask: persistently(ask, display), Progress: display, DryRun: *dryRun}.Run(ctx)
		if output.isJSON() {
			report := reclaimReport{DryRun: *dryRun, Etcds: append([]defrag.Outcome{}, outcomes...)}
			if err != nil {
				report.Error = err.Error()
			}
			return errors.Join(err, printJSON(command.OutOrStdout(), report))
		}
		printOutcomes(command.OutOrStdout(), outcomes, *dryRun, err == nil)
		return err
	}
	return command
}

// reclaimReport is the JSON of `bootstrap etcd reclaim`.
type reclaimReport struct {
	DryRun bool             `json:"dryRun"`
	Etcds  []defrag.Outcome `json:"etcds"`
	Error  string           `json:"error,omitempty"`
}

type askEtcd = func(context.Context, defrag.Request) (defrag.Answer, error)

// hopeless marks an error that asking again cannot cure.
type hopeless struct{ error }

// persistently asks again for a while. A member's pause can cut the very connection that asked for it.
func persistently(ask askEtcd, display *progress.Display) askEtcd {
	return func(ctx context.Context, r defrag.Request) (defrag.Answer, error) {
		patience := 10 * time.Second
		if r.Verb == defrag.Shrink {
			patience = 2 * time.Minute
		}
		for failingSince := (time.Time{}); ; {
			answer, err := ask(ctx, r)
			if failingSince.IsZero() {
				failingSince = time.Now()
			}
			if err == nil || errors.As(err, &hopeless{}) || time.Since(failingSince) >= patience || !wake.Pause(ctx, time.Second) {
				return answer, err
			}
			fact, _, _ := strings.Cut(err.Error(), "\n")
			display.Detail(fact)
		}
	}
}

func askOwnEtcd(ctx context.Context, r defrag.Request) (defrag.Answer, error) {
	answer, err := defrag.Serve(ctx, "", r)
	if errors.Is(err, fs.ErrNotExist) {
		err = hopeless{fmt.Errorf("%w, or has no keys: %v\n  run this on a node with an etcd member, or leave out --local", inspect.ErrNoNode, err)}
	}
	return answer, err
}

// etcdNodes asks one node that has a member, and the next one after a failure.
type etcdNodes struct {
	api      *kube.Failover
	failures int
}

func (n *etcdNodes) ask(ctx context.Context, r defrag.Request) (answer defrag.Answer, err error) {
	var c status.Cluster
	if err := n.api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		c, err = survey.Through(server).Objects(ctx)
		return err
	}); err != nil {
		return answer, hopeless{fmt.Errorf("%w\n  %s", err, reclaimLocally)}
	}
	nodes := slices.DeleteFunc(c.Servers, func(s roster.Server) bool { return s.Member == nil || !s.Member.Voter })
	if len(nodes) == 0 {
		return answer, nil
	}
	input, err := json.Marshal(r)
	if err != nil {
		return answer, err
	}
	node := nodes[n.failures%len(nodes)].Name
	printed, err := survey.Through(n.api.Current()).Tell(ctx, node, c.Pods, input, defrag.Subcommand)
	switch {
	case err == nil:
		return answer, json.Unmarshal(printed, &answer)
	case strings.Contains(err.Error(), "unknown command"):
		return answer, hopeless{fmt.Errorf("the checkpointer on %s is of an earlier build, and bootstrap upgrade --keelson needs a database that takes writes\n  %s", node, reclaimLocally)}
	}
	n.failures++
	return answer, fmt.Errorf("%s: %w\n  %s", node, err, reclaimLocally)
}

func printOutcomes(out io.Writer, outcomes []defrag.Outcome, dryRun, succeeded bool) {
	if len(outcomes) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ETCD\tMEMBER\tQUOTA\tSIZE\tIN USE\tSIZE NOW")
	for _, o := range outcomes {
		for _, m := range o.Before {
			size := func(bytes int64) string { return map[bool]string{true: etcd.MiB(bytes), false: "-"}[bytes > 0] }
			var now etcd.Space
			if i := slices.IndexFunc(o.After, func(after etcd.Member) bool { return after.ID == m.ID }); i >= 0 {
				now = o.After[i].Space
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", o.Etcd, m.Name, size(m.Space.Quota), size(m.Space.Size), size(m.Space.InUse), size(now.Size))
		}
	}
	_ = table.Flush()
	for _, o := range outcomes {
		if o.WasFull && succeeded && !dryRun {
			fmt.Fprintf(out, "%s takes writes again.\n", o.Etcd)
		}
		if len(o.Largest) > 0 && succeeded {
			fmt.Fprintf(out, "%s is still near its quota: %s.\n", o.Etcd, o.Culprits())
		}
	}
	if dryRun {
		fmt.Fprintln(out, dryRunEnd)
	}
}
