package change

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/snapshotops"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// upgrader carries out one Upgrade.
type upgrader struct {
	*Client
	*Upgrade
	run string
	// delivery is set once this build has been delivered.
	delivery *delivery
}

// CarryOut carries out a plan that has no Err. Before each rollout it stores the record and then the configuration, so
// whatever reads either finds the versions that the components have, or are about to get.
func (c *Client) CarryOut(ctx context.Context, plan *Upgrade) error {
	u := &upgrader{Client: c, Upgrade: plan, run: rand.Text()}
	for i, step := range u.Steps {
		c.progress.Begin(i+1, len(u.Steps), step.Title)
		err := u.take(ctx, step)
		if c.progress.End(err); err != nil {
			return err
		}
	}
	return nil
}

// Unfinished returns what the upgrade has left under way.
func (u *Upgrade) Unfinished() upgrade.State { return u.record.State }

func (u *upgrader) take(ctx context.Context, step upgrade.Step) error {
	switch step.Action {
	case upgrade.Await:
		return u.settle(ctx, step.Components)
	case upgrade.Pull:
		return u.pull(ctx, step)
	case upgrade.Deliver:
		return u.deliver(ctx, step)
	case upgrade.Save:
		return u.save(ctx)
	case upgrade.Prepare, upgrade.Roll:
		return u.roll(ctx, step)
	case upgrade.Finish:
		if err := u.settle(ctx, step.Components); err != nil {
			return err
		}
		if err := u.store(ctx, step.Versions); err != nil {
			return err
		}
		return u.tell(ctx, step.State)
	}
	return fmt.Errorf("no such action: %s", step.Action)
}

func (u *upgrader) save(ctx context.Context) error {
	copies, err := snapshotops.BeforeUpgrade(ctx, u.credentials, u.progress)
	// The rollout that an interrupted upgrade began goes on by itself, and its hand-overs break connections.
	for began := time.Now(); err != nil && len(u.record.Unfinished()) > 0 && time.Since(began) < outage && wake.Pause(ctx, doubt); {
		copies, err = snapshotops.BeforeUpgrade(ctx, u.credentials, u.progress)
	}
	if err != nil {
		return fmt.Errorf("%w\n  to go on without one, add --skip-snapshot", err)
	}
	u.Snapshot = &upgrade.Snapshot{Where: copies.String(), Restore: copies.Restore(), Minor: u.Data, At: time.Now().UTC().Truncate(time.Second)}
	u.progress.Note(u.Snapshot.Where)
	return u.keep(ctx, u.record.WithSnapshot(*u.Snapshot))
}

func (u *upgrader) roll(ctx context.Context, step upgrade.Step) error {
	// An apply may have changed the configuration since the last step, and a person the objects.
	cfg, err := u.storedConfiguration(ctx)
	if err != nil {
		return err
	}
	p, err := u.rehearse(ctx, u.Upgrade, cfg, step)
	if err != nil {
		return err
	}
	if lines := p.objections(); lines != "" {
		return fmt.Errorf("this step is refused\n  %s", lines)
	}
	if err := u.tell(ctx, step.State); err != nil {
		return err
	}
	if err := u.store(ctx, step.Versions); err != nil {
		return err
	}
	if err := u.writeAll(ctx, p.writes); err != nil {
		return err
	}
	if step.Lenient {
		return u.settle(ctx, p.follow)
	}
	return u.settle(ctx, step.Components)
}

func (u *upgrader) tell(ctx context.Context, state upgrade.State) error {
	next := u.record
	next.State = state
	return u.keep(ctx, next)
}

func (u *upgrader) keep(ctx context.Context, next upgrade.Record) error {
	next.Run = u.run
	err := u.replaceRecord(ctx, u.record, next)
	if err == nil {
		u.record = next
	}
	return err
}

// store puts versions into the stored configuration, unless they are nil.
func (u *upgrader) store(ctx context.Context, versions *upgrade.Versions) error {
	if versions == nil {
		return nil
	}
	cfg, err := u.storedConfiguration(ctx)
	if err != nil {
		return err
	}
	cfg = withVersions(cfg, *versions)
	if err := validate(cfg); err != nil {
		return err
	}
	objects, err := objectsOf(cfg, u.build)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(objects, func(o object) bool { return o.isRecord() && o.GetName() == render.ConfigMapName })
	return u.write(ctx, write{object: objects[i], force: true, remove: fieldpath.NewSet()})
}

// validate reads a configuration as the controller will.
func validate(cfg *config.Cluster) error {
	text, err := cfg.Stored().Marshal()
	if err == nil {
		_, err = config.Parse(render.ConfigMapName, text)
	}
	if err != nil {
		return fmt.Errorf("the configuration would not be valid: %s", err.Error())
	}
	return nil
}

// settle is follow, but does not pass over a server that is down: it would come back with its old checkpoints.
func (u *upgrader) settle(ctx context.Context, components []string) error {
	if len(components) == 0 {
		return nil
	}
	return u.followAlso(ctx, components, func(cluster status.Cluster) *status.Problem {
		if err := u.deliverToLatecomers(ctx, cluster); err != nil {
			return &status.Problem{Message: err.Error()}
		}
		for _, name := range cluster.Names() {
			if node := cluster.Node(name); node == nil || cluster.IsOff(name) && len(roster.RolesOf(node)) > 0 {
				return &status.Problem{Node: name, Message: "it is down, and the upgrade waits for every server", Remedy: "bootstrap node remove " + name}
			}
		}
		return nil
	})
}
