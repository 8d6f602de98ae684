package defrag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/etcd"
)

// Progress shows what is going on.
type Progress interface {
	Begin(number, of int, title string)
	End(err error)
}

// Reclaim is the operator's way to get space back at once. It writes nothing through the API, so it works on a full database.
type Reclaim struct {
	// Ask has a server carry out one request.
	Ask      func(context.Context, Request) (Answer, error)
	Progress Progress
	DryRun   bool
}

// Outcome is what became of one etcd.
type Outcome struct {
	Etcd    component.Name `json:"etcd"`
	WasFull bool           `json:"wasFull"`
	Before  []etcd.Member  `json:"before"`
	After   []etcd.Member  `json:"after,omitempty"`
	// Largest is set when the objects themselves leave little room.
	Largest []etcd.Share `json:"largest,omitempty"`
}

// ErrNoEtcd means that Keelson runs none for this cluster.
var ErrNoEtcd = errors.New("no member of an etcd that Keelson runs is known here\n  --local needs a server, and an external etcd is for its owner to compact and defragment")

// Run treats the main etcd and then the one for Events. If one is full it leaves the other alone.
func (r Reclaim) Run(ctx context.Context) (outcomes []Outcome, _ error) {
	var errs []error
	for _, name := range []component.Name{component.Etcd, component.Events} {
		found, err := r.ask(ctx, name, Look, 0)
		switch {
		case err != nil && name == component.Etcd:
			return nil, err
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		case len(found.Members) > 0:
			outcomes = append(outcomes, Outcome{Etcd: name, Before: InOrder(found.Members), WasFull: slices.ContainsFunc(found.Members, etcd.Member.Full)})
		}
	}
	if len(outcomes) == 0 {
		return nil, ErrNoEtcd
	}
	if slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.WasFull }) {
		outcomes = slices.DeleteFunc(outcomes, func(o Outcome) bool { return !o.WasFull })
	}
	for i := range outcomes {
		if err := mayPause(outcomes[i].Before); err != nil || r.DryRun {
			errs = append(errs, err)
		} else {
			errs = append(errs, r.treat(ctx, &outcomes[i]))
		}
	}
	return outcomes, errors.Join(errs...)
}

func (r Reclaim) ask(ctx context.Context, name component.Name, verb Verb, member uint64) (Answer, error) {
	return r.Ask(ctx, Request{Version: FormatVersion, Etcd: name, Verb: verb, Member: member})
}

func (r Reclaim) treat(ctx context.Context, o *Outcome) error {
	reachable := slices.DeleteFunc(slices.Clone(o.Before), func(m etcd.Member) bool { return !m.Answers() || m.Learner })
	for i, m := range reachable {
		r.Progress.Begin(i+1, len(reachable), fmt.Sprintf("Compact and defragment %s on %s", o.Etcd, m.Name))
		answer, err := r.ask(ctx, o.Etcd, Shrink, m.ID)
		if r.Progress.End(err); err != nil {
			return err
		}
		o.After = answer.Members
	}
	if slices.ContainsFunc(o.After, func(m etcd.Member) bool { return m.Space.Tight() }) {
		// It only explains, and must not stand between a full database and its remedy.
		weighed, _ := r.ask(ctx, o.Etcd, Weigh, 0)
		o.Largest = weighed.Shares[:min(3, len(weighed.Shares))]
	}
	if !o.WasFull {
		return nil
	}
	for _, m := range o.After {
		// With less room than this, the writes that have been waiting would raise the alarm again.
		if m.Space.Size > m.Space.Quota/20*19 {
			return stillFull(*o, m)
		}
	}
	answer, err := r.ask(ctx, o.Etcd, Disarm, 0)
	if err != nil {
		return err
	}
	if o.After = answer.Members; slices.ContainsFunc(o.After, etcd.Member.Full) {
		return fmt.Errorf("%s has raised its alarm again\n  stop whatever is writing so much, and run this again", o.Etcd)
	}
	return nil
}

func stillFull(o Outcome, m etcd.Member) error {
	return fmt.Errorf("%s is still full: its objects take %s of %s on %s\n  %s\n"+
		"  delete some with kubectl, which works for objects that have no finalizer or grace period, and run this again",
		o.Etcd, etcd.MiB(m.Space.Size), etcd.MiB(m.Space.Quota), m.Name, o.Culprits())
}

// Culprits names the resources that take most.
func (o Outcome) Culprits() string {
	var parts []string
	for _, share := range o.Largest {
		parts = append(parts, fmt.Sprintf("%d %s (about %s)", share.Objects, share.Resource, etcd.MiB(share.Bytes)))
	}
	if len(parts) == 0 {
		return "what takes most could not be found out"
	}
	return "most of it is " + strings.Join(parts, ", ")
}
