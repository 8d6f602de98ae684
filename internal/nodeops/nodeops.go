// Package nodeops changes what a node is for: it promotes, demotes, drains and removes.
//
// An operation only asks, by a label or an annotation, and then watches the controller and the node do the work.
// So it can be interrupted and repeated at any point.
package nodeops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/status"
)

// Progress shows the steps.
type Progress interface {
	Begin(number, of int, title string)
	Detail(text string)
	Note(text string)
	End(err error)
}

// connection is a kube.Failover.
type connection interface {
	Do(context.Context, func(context.Context, kube.Server) error) error
	Current() kube.Server
	Own() string
	Learn(addresses []string)
}

// Operator acts on one cluster. It is not safe for concurrent use.
type Operator struct {
	api      connection
	progress Progress
	// reports asks the named nodes for their state.
	reports func(context.Context, kube.Server, status.Cluster, []string) map[string]status.Answer
	pace    time.Duration
	// patience is how long a problem that has a remedy is waited out, before it is taken to need that remedy.
	patience time.Duration

	inStep bool
	// told holds the reasons for waiting that were printed outside a step.
	told []string
}

// New returns an operator that uses an administrator's credentials.
func New(api *kube.Failover, progress Progress) *Operator {
	o := &Operator{api: api, progress: progress, reports: askNodes, pace: time.Second, patience: 90 * time.Second}
	api.Waiting = o.waitingForAPI
	return o
}

func (o *Operator) waitingForAPI(err error) {
	// The whole text may have a port that differs with each attempt.
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	o.waiting(cause.Error(), "waiting for the API: "+err.Error())
}

// waiting shows the text as the step's detail. Planning has no step, so there it prints a line for each new reason.
func (o *Operator) waiting(reason, text string) {
	if o.inStep {
		o.progress.Detail(text)
	} else if !slices.Contains(o.told, reason) {
		o.told = append(o.told, reason)
		o.progress.Note(text)
	}
}

// Plan is an operation that has been found safe, and has yet to change anything.
type Plan struct {
	// Question is what to ask first. It is empty if nothing is destroyed.
	Question string
	// Outcome says what holds once the steps are done, and Notes what the operator should know besides.
	Outcome string
	Notes   []string

	steps []step
	// cordons says that the steps begin with a drain.
	cordons bool
}

type step struct {
	title string
	run   func(context.Context) error
}

func (p *Plan) add(title string, run func(context.Context) error) {
	p.steps = append(p.steps, step{title, run})
}

func (p *Plan) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

// Steps returns the steps' titles.
func (p *Plan) Steps() []string {
	titles := []string{}
	for _, s := range p.steps {
		titles = append(titles, s.title)
	}
	return titles
}

// Run takes a plan's steps, which may add to its notes.
func (o *Operator) Run(ctx context.Context, p *Plan) error {
	o.inStep = true
	defer func() { o.inStep = false }()
	for i, s := range p.steps {
		o.progress.Begin(i+1, len(p.steps), s.title)
		err := s.run(ctx)
		o.progress.End(err)
		if err != nil {
			return err
		}
	}
	return nil
}

// Refusal says why an operation was not begun.
type Refusal struct {
	// Action completes "cannot", and Remedy is a shell command line or empty.
	Action, Reason, Remedy string
}

func (r *Refusal) Error() string {
	return status.Problem{Message: "cannot " + r.Action + ": " + r.Reason, Remedy: r.Remedy}.String()
}
