package keyops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/keyring"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/wake"
)

const (
	// lookPace spares the API servers, each of which gathers all its metrics for a look.
	lookPace = 3 * time.Second
	// stallLimit outlasts two of an API server's looks at its file, a reboot or a join.
	stallLimit    = 150 * time.Second
	censusTimeout = 10 * time.Minute
	// fenceAnnotation is written to the roster, for the sake of the write.
	fenceAnnotation = "keelson.dev/key-rotation"
)

var stageTitles = []string{"Give every server the new key", "Encrypt with the new key", "Rewrite the Secrets", "Delete the old key"}

// Rotation is the JSON of `bootstrap secrets rotate-key`.
type Rotation struct {
	Done   bool `json:"done"`
	DryRun bool `json:"dryRun"`
	// Resumed says that an earlier run began this rotation.
	Resumed bool     `json:"resumed"`
	Servers []string `json:"servers"`
	// Steps are those that were left at the start.
	Steps []string `json:"steps"`
	// Key is the name of the new key, once it is the only one.
	Key       string `json:"key,omitempty"`
	Rewritten int    `json:"rewritten"`
	// Copies names as NODE:PATH what upgrades and recoveries have left on the servers, with earlier keys in the clear.
	Copies []string `json:"copies,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// rotator is one run of Rotate.
type rotator struct {
	*Operator
	Rotation
	goal    int
	view    view
	cluster keyring.Cluster
	// stage is the one that the display shows.
	stage keyring.Stage
	// rewritten holds the Secrets of the last rewrite.
	rewritten []string
}

// Rotate replaces the key that encrypts Secrets, or finishes a rotation that has begun. It keeps no record of its own.
func (o *Operator) Rotate(ctx context.Context, dryRun bool) (Rotation, error) {
	r := &rotator{Operator: o, Rotation: Rotation{DryRun: dryRun, Servers: []string{}, Steps: []string{}}}
	if err := r.observe(ctx); err != nil {
		return r.Rotation, err
	}
	if step, refused := keyring.Refusal(r.cluster.Servers); refused {
		return r.Rotation, fmt.Errorf("cannot rotate the key: %w", errorOf(step))
	}
	r.goal, r.Resumed = keyring.Goal(r.cluster.Servers)
	r.Steps = stageTitles[keyring.Next(r.cluster, r.goal).Stage-1:]
	if dryRun {
		return r.Rotation, nil
	}
	err := r.run(ctx)
	if r.stage != 0 {
		o.progress.End(err)
	}
	if err != nil {
		return r.Rotation, fmt.Errorf("the rotation has stopped: %w\n  no key that a Secret needs has gone; to finish, run: bootstrap secrets rotate-key", err)
	}
	r.Done, r.Key = true, r.cluster.Servers[0].File.Keys[0].Name
	for _, server := range r.cluster.Servers {
		for _, path := range server.Copies {
			r.Copies = append(r.Copies, server.Name+":"+path)
		}
	}
	return r.Rotation, nil
}

func errorOf(step keyring.Step) error {
	return errors.New(status.Problem{Message: step.Why, Remedy: step.Remedy}.String())
}

func (r *rotator) observe(ctx context.Context) (err error) {
	if r.view, err = r.look(ctx); err != nil {
		return err
	}
	r.Servers, r.cluster = []string{}, keyring.Cluster{}
	for _, server := range r.view.servers {
		r.Servers = append(r.Servers, server.Name)
	}
	// Two runs at once thus choose the same server to make the key.
	slices.Sort(r.Servers)
	answers := r.view.askAll(ctx, r.Servers, inspect.DescribeKey)
	for _, name := range r.Servers {
		server, entry := answers[name].Server, roster.Find(r.view.servers, name)
		server.Name, server.Phase = name, entry.Phase
		if err := answers[name].err; isRefusal(err) {
			server.Obstacle = err.Error()
		} else if err != nil {
			server.Silent = err.Error()
		} else if len(entry.Key) == 0 {
			server.Obstacle, server.Remedy = "the cluster has no record of its public key, so nothing can be sealed to it", "bootstrap status"
		}
		r.cluster.Servers = append(r.cluster.Servers, server)
	}
	// Answers that were cut short say nothing about the servers.
	return ctx.Err()
}

func (r *rotator) run(ctx context.Context) error {
	for progressed := time.Now(); ; {
		step := keyring.Next(r.cluster, r.goal)
		r.show(step.Stage)
		var waitingFor string
		switch {
		case step.Action == keyring.Done:
			return nil
		case step.Action == keyring.Refuse && !step.Passing:
			return errorOf(step)
		case step.Action == keyring.Refuse:
			waitingFor = "this to pass: " + step.Why
		case step.Action == keyring.Wait:
			waitingFor = step.Why
		default:
			err := r.take(ctx, step)
			if refused, is := errors.AsType[*refusal](err); is && !refused.changed {
				return err
			} else if err != nil {
				waitingFor = "this to pass: " + err.Error()
			} else if progressed = time.Now(); step.Action == keyring.Count {
				continue
			}
		}
		if r.progress.Detail(""); waitingFor != "" {
			r.progress.Detail("waiting for " + waitingFor)
			if time.Since(progressed) >= stallLimit || !wake.Pause(ctx, lookPace) {
				return errors.New("gave up waiting for " + waitingFor)
			}
		}
		if err := r.observe(ctx); err != nil && waitingFor != "" {
			return fmt.Errorf("%w, waiting for %s", err, waitingFor)
		} else if err != nil {
			return err
		}
	}
}

func (r *rotator) show(stage keyring.Stage) {
	if stage <= r.stage {
		return
	}
	if r.stage != 0 {
		r.progress.End(nil)
	}
	r.stage = stage
	r.progress.Begin(int(stage), len(stageTitles), stageTitles[stage-1])
}

func (r *rotator) take(ctx context.Context, step keyring.Step) error {
	ask := func(limit time.Duration, server keyring.Server, request inspect.KeysRequest) (inspect.KeysReply, error) {
		request.Hash = server.File.Hash
		reply, err := r.view.ask(ctx, limit, server.Name, request)
		if err != nil {
			err = fmt.Errorf("%s: %w", server.Name, err)
		}
		return reply, err
	}
	switch step.Action {
	case keyring.Lead:
		if err := r.fence(ctx, step.Node.File); err != nil {
			return err
		}
		_, err := ask(askTimeout, step.Node, inspect.KeysRequest{Action: inspect.AdvanceKey})
		return err
	case keyring.Copy:
		reply, err := ask(askTimeout, step.From, inspect.KeysRequest{Action: inspect.SealKey, Recipient: roster.Find(r.view.servers, step.Node.Name).Key})
		if err == nil {
			_, err = ask(askTimeout, step.Node, inspect.KeysRequest{Action: inspect.AdoptKey, Sealed: reply.Sealed})
		}
		return err
	case keyring.Count:
		reply, err := ask(censusTimeout, step.Node, inspect.KeysRequest{Action: inspect.CountSecrets})
		if err != nil {
			// etcd may be changing hands, so this is worth another try even if it is the node's own answer.
			return errors.New(err.Error())
		}
		r.cluster.Census = &reply.Census
		return nil
	}
	return r.rewrite(ctx, r.cluster.Census.Stale)
}

// fence writes the roster, if that is as it was observed. The controller seals a new server's keys after it has read the
// roster, and stores them only in that version. So no server can join with a file that is two versions behind.
func (r *rotator) fence(ctx context.Context, file keyring.State) error {
	next := r.view.roster.DeepCopy()
	// An update that changes nothing is not written.
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, fenceAnnotation, fmt.Sprintf("%d at %s", file.Rank()+1, next.ResourceVersion))
	return r.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		_, err := server.CoreV1().ConfigMaps(component.Namespace).Update(ctx, next, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			return kube.Final(errors.New("the list of servers has changed"))
		}
		return err
	})
}
