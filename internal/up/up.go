// Package up builds a cluster over SSH, or brings one to its file.
//
// It looks at the hosts and the cluster, has package converge make a plan, and takes each step with the code of the
// command that a person would run. It keeps no record of its own.
package up

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/change"
	"keelson.dev/keelson/internal/converge"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/config"
)

// Options are the inputs of a Run.
type Options struct {
	// Config is the file as a new cluster would read it. Reread reads it for one that runs, whose versions it may omit.
	Config *config.Cluster
	Reread func(running *config.Cluster) (*config.Cluster, error)
	// AssetDir gets a new cluster's keys, and Kubeconfig is the file to write.
	AssetDir, Kubeconfig string
	Supplies             Supplies

	Remove, Replace                  []string
	Rebuild, Overwrite, SkipSnapshot bool

	SSHConfig    string
	SudoPassword string
	// AskPassword is nil if there is no terminal. Otherwise ssh may ask its own questions too.
	AskPassword func(ctx context.Context, prompt string) (string, error)

	// Parallel is how many hosts are worked on at once, and Timeout how long each may take over a step.
	Parallel int
	Timeout  time.Duration
	Board    *progress.Board
}

// Report is the JSON of `bootstrap up`.
type Report struct {
	// Done says that the cluster is as the file asks, and healthy.
	Done   bool         `json:"done"`
	DryRun bool         `json:"dryRun"`
	Hosts  []HostReport `json:"hosts"`
	Steps  []StepReport `json:"steps"`
	// Changes are what the settings change, as apply has them.
	Changes    []change.Change `json:"changes"`
	Refusals   []string        `json:"refusals"`
	Notes      []string        `json:"notes"`
	AssetDir   string          `json:"assetDir,omitempty"`
	Kubeconfig string          `json:"kubeconfig,omitempty"`
	Error      string          `json:"error,omitempty"`
}

// HostReport is one of the file's nodes.
type HostReport struct {
	Name  string      `json:"name"`
	Role  config.Role `json:"role"`
	Error string      `json:"error,omitempty"`
}

// StepReport is one step of the plan.
type StepReport struct {
	converge.Step
	Done bool `json:"done"`
}

// Run is one run of the command: Plan, perhaps CarryOut, and Close.
type Run struct {
	Options
	// Report is complete apart from DryRun and Error.
	Report Report

	hosts []*host
	// cluster is nil until there is one to talk to.
	cluster *cluster
	plan    converge.Plan
	// skipped holds the manifests that start left out. They stop no step, but the cluster is then not as the file asks.
	skipped []string
}

// New returns a run that has yet to touch anything.
func New(options Options) *Run {
	r := &Run{Options: options, Report: Report{Steps: []StepReport{}, Changes: []change.Change{}, Refusals: []string{}, Notes: []string{}}}
	r.Report.Hosts = make([]HostReport, len(options.Config.Nodes))
	for i, node := range options.Config.Nodes {
		r.Report.Hosts[i] = HostReport{Name: node.Name, Role: node.Role}
		r.hosts = append(r.hosts, &host{Node: node, target: targetOf(node, options.SSHConfig), report: &r.Report.Hosts[i]})
	}
	return r
}

// Plan finds every reason not to begin. All that it leaves on a host is in a directory that Close removes.
func (r *Run) Plan(ctx context.Context) error {
	for _, look := range []func(context.Context) error{r.checkKubeconfig, r.logIn, r.probe, r.decide, r.checkKubeconfigsCluster, r.check} {
		if err := look(ctx); err != nil {
			return fmt.Errorf("%w\nNothing was changed.", err)
		}
	}
	return nil
}

// Questions returns what the operator must agree to before CarryOut.
func (r *Run) Questions() []string { return r.plan.Questions() }

// CarryOut takes the steps, waits until the cluster is healthy, and writes the kubeconfig.
func (r *Run) CarryOut(ctx context.Context) error {
	err := r.takeSteps(ctx)
	if err == nil {
		r.Board.Printf("Verify the cluster")
		err = r.onCluster(ctx, r.verify)
	}
	// A cluster that is only half built is the one that most needs looking at.
	if r.cluster != nil && ctx.Err() == nil {
		r.Board.Printf("Write the kubeconfig")
		err = errors.Join(err, r.onCluster(ctx, r.writeKubeconfig))
	}
	if err != nil {
		err = fmt.Errorf("%w\nWhat has been done stays. Mend the cause and run the same command again, which goes on from here.", err)
	}
	if len(r.skipped) > 0 {
		err = errors.Join(err, fmt.Errorf("%s\nNo later run creates them. Mend them, and give them to kubectl apply.",
			indent("these manifests were left out\n"+strings.Join(r.skipped, "\n"))))
	}
	r.Report.Done = err == nil
	return err
}

// Close removes what was copied only for this run, and logs out.
func (r *Run) Close(ctx context.Context) {
	if r.cluster != nil {
		r.cluster.relay.Close()
	}
	r.logOut(ctx)
}

func (r *Run) note(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(r.Report.Notes, note) {
			r.Report.Notes = append(r.Report.Notes, note)
		}
	}
}

// onCluster does work that belongs to no host.
func (r *Run) onCluster(ctx context.Context, work func(context.Context, *progress.Line) error) error {
	return r.Board.Each([]string{"cluster"}, 1, func(_ int, line *progress.Line) error {
		ctx, cancel := r.limit(ctx, 0)
		defer cancel()
		return work(ctx, line)
	})[0]
}

// hostGrace lets a host give up first, since it knows what it was waiting for.
const hostGrace = 30 * time.Second

// onHosts does the work on every host, whatever becomes of the others.
func (r *Run) onHosts(ctx context.Context, hosts []*host, work func(context.Context, *host, *progress.Line) error) error {
	var names []string
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	errs := r.Board.Each(names, r.Parallel, func(i int, line *progress.Line) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		ctx, cancel := r.limit(ctx, hostGrace)
		defer cancel()
		return work(ctx, hosts[i], line)
	})
	for i, err := range errs {
		errs[i] = hosts[i].blame(err)
	}
	return errors.Join(errs...)
}

func (r *Run) limit(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.Timeout+grace, fmt.Errorf("gave up after %s", r.Timeout))
}

// named returns the hosts of those names, in the file's order.
func (r *Run) named(names ...string) []*host {
	return slices.DeleteFunc(slices.Clone(r.hosts), func(h *host) bool { return !slices.Contains(names, h.Name) })
}

func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }
