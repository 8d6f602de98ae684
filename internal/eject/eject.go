// Package eject turns a cluster into one that kubeadm could have made, and removes Keelson from it.
package eject

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/internal/wake"
)

const (
	pace = 2 * time.Second
	// batch is how many workers restart their kubelets at once.
	batch = 10
)

// Progress shows what is going on.
type Progress interface {
	Begin(number, of int, title string)
	Detail(text string)
	End(err error)
}

// Ejector makes one run. Run must follow Plan.
type Ejector struct {
	api      *kube.Failover
	progress Progress
	run      string
	record   record
}

// New returns an Ejector that uses an administrator's credentials. It makes no request.
func New(api *kube.Failover, progress Progress) *Ejector {
	api.Waiting = func(err error) {
		fact, _, _ := strings.Cut(err.Error(), "\n")
		progress.Detail(fact)
	}
	return &Ejector{api: api, progress: progress, run: rand.Text()}
}

type step struct {
	title string
	run   func(context.Context) error
}

// errUntouched says that a failure has left the cluster Keelson's.
var errUntouched = errors.New("no node is converted, and the cluster is still Keelson's")

// Run does what is left of the plan. Nothing of Keelson is deleted until every node has shown that it runs without it.
func (e *Ejector) Run(ctx context.Context, p Plan) error {
	var steps []step
	if !e.record.Removing {
		steps = append(steps, step{"Record the plan", func(ctx context.Context) error {
			return errors.Join(e.apply(ctx, kubeadm.AdminBinding), e.writeRecord(ctx))
		}})
		for _, node := range p.Nodes {
			if len(node.StaticPods) > 0 && !node.Converted {
				steps = append(steps, step{"Convert " + node.Name, func(ctx context.Context) error { return e.convertServer(ctx, node.Name) }})
			}
		}
		steps = append(steps,
			step{"Convert the workers", e.convertWorkers},
			step{"Create what kubeadm expects", e.createObjects},
			step{"Send the add-ons to " + e.record.Server, e.repoint},
		)
	}
	steps = append(steps,
		step{"Delete Keelson's DaemonSets", e.deleteDaemonSets},
		step{"Remove Keelson from the nodes", e.cleanNodes},
		step{"Delete Keelson's objects", e.deleteObjects},
		step{"Verify the control plane", e.verify},
	)
	for i, s := range steps {
		e.progress.Begin(i+1, len(steps), s.title)
		err := s.run(ctx)
		if e.progress.End(err); errors.Is(err, errUntouched) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w\nto go on from here, run again: bootstrap eject", err)
		}
	}
	return nil
}

func (e *Ejector) objects(ctx context.Context) (c status.Cluster, _ error) {
	err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) (err error) {
		c, err = survey.Through(s).Objects(ctx)
		return err
	})
	return c, err
}

// await looks again and again, until look names nothing more to wait for.
func (e *Ejector) await(ctx context.Context, look func(context.Context, kube.Server) (waitingFor []string, _ error)) error {
	for {
		var waitingFor []string
		if err := e.api.Do(ctx, func(ctx context.Context, s kube.Server) (err error) {
			waitingFor, err = look(ctx, s)
			return passing(err)
		}); err != nil || len(waitingFor) == 0 {
			return err
		}
		text := some(waitingFor)
		if e.progress.Detail("waiting for " + text); !wake.Pause(ctx, pace) {
			return fmt.Errorf("gave up waiting for %s: %w", text, ctx.Err())
		}
	}
}

// passing makes an outage of what an API server says while it starts or lacks etcd, which this very work causes.
func passing(err error) error {
	if apierrors.IsInternalError(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return errors.New(err.Error())
	}
	return err
}

// some names the first few.
func some(names []string) string {
	const few = 3
	if len(names) > few {
		names = append(slices.Clone(names[:few]), fmt.Sprintf("%d more", len(names)-few))
	}
	return strings.Join(names, ", ")
}
