package change

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
)

// Upgrade is a plan that has been tried against the cluster's objects.
type Upgrade struct {
	upgrade.Plan
	// Conflicts, Kept and Overwritten are edits by hand, as in a Plan.
	Conflicts   []Edit `json:"conflicts"`
	Kept        []Edit `json:"kept"`
	Overwritten []Edit `json:"overwritten"`
	// Snapshot is set once one has been taken.
	Snapshot *upgrade.Snapshot `json:"snapshot,omitempty"`

	overwrite bool
	// record is what the cluster's was last known to be, and build the build that most pods had at the start.
	record   upgrade.Record
	build    string
	programs map[string]nodeimage.Programs
}

// Err says why the upgrade must not be carried out, or is nil.
func (u *Upgrade) Err() error { return (&Plan{Refusals: u.Refusals, Conflicts: u.Conflicts}).Err() }

// PlanVersions plans an upgrade of Kubernetes, etcd and the add-ons. It changes nothing.
func (c *Client) PlanVersions(ctx context.Context, request upgrade.Request, overwrite bool) (*Upgrade, error) {
	return c.planUpgrade(ctx, &Upgrade{overwrite: overwrite}, func(cluster upgrade.Cluster) upgrade.Plan {
		return upgrade.ToVersions(cluster, request, version.Version)
	})
}

// PlanBuild plans the change to this build, whose programs are given by architecture, or with undo the way back from it.
func (c *Client) PlanBuild(ctx context.Context, programs map[string]nodeimage.Programs, undo, overwrite bool) (*Upgrade, error) {
	return c.planUpgrade(ctx, &Upgrade{overwrite: overwrite, programs: programs}, func(cluster upgrade.Cluster) upgrade.Plan {
		return upgrade.ToBuild(cluster, upgrade.Delivery{Build: version.Version, Architectures: slices.Collect(maps.Keys(programs)), Undo: undo})
	})
}

func (c *Client) planUpgrade(ctx context.Context, u *Upgrade, plan func(upgrade.Cluster) upgrade.Plan) (*Upgrade, error) {
	u.Conflicts, u.Kept, u.Overwritten = []Edit{}, []Edit{}, []Edit{}
	cfg, err := c.storedConfiguration(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := c.gatherAll(ctx)
	if err != nil {
		return nil, err
	}
	if u.record, err = c.upgradeRecord(ctx); err != nil {
		return nil, err
	}
	observed := observe(cfg, cluster, u.record)
	observed.Level = c.level(ctx)
	u.Plan, u.build = plan(observed), observed.Build
	if !sameShape(cluster.Shape, placement.Of(cfg)) {
		u.Refusals = append(u.Refusals, "an apply has yet to finish moving etcd; run it again, or apply the stored configuration")
	}
	if cluster.Ejecting {
		u.Refusals = append(u.Refusals, finishEject)
	}
	for _, step := range u.Steps {
		if len(u.Refusals) > 0 || step.Action != upgrade.Roll && step.Action != upgrade.Prepare {
			continue
		}
		if err := validate(during(cfg, step.State)); err != nil {
			u.Refusals = append(u.Refusals, err.Error())
			continue
		}
		rehearsed, err := c.rehearse(ctx, u, cfg, step)
		if err != nil {
			return nil, err
		}
		u.Refusals = append(u.Refusals, rehearsed.Refusals...)
		u.Conflicts, u.Kept, u.Overwritten = union(u.Conflicts, rehearsed.Conflicts), union(u.Kept, rehearsed.Kept), union(u.Overwritten, rehearsed.Overwritten)
	}
	return u, nil
}

func union(edits, more []Edit) []Edit {
	return append(edits, slices.DeleteFunc(more, func(edit Edit) bool { return slices.Contains(edits, edit) })...)
}

func (c *Client) storedConfiguration(ctx context.Context) (*config.Cluster, error) {
	running, err := c.Running(ctx)
	if err == nil && running.Lost != nil {
		err = fmt.Errorf("%w\n  an upgrade starts from it, so first run: bootstrap apply --config FILE", running.Lost)
	}
	return running.Cluster, err
}

// objectsAt renders the stored configuration as it is once the cluster has been told a state.
func (u *Upgrade) objectsAt(cfg *config.Cluster, state upgrade.State) ([]object, error) {
	return objectsDuring(during(cfg, state), buildsOf(state, u.build))
}

// touches reports whether a step writes the object.
func touches(step upgrade.Step, o object) bool {
	if step.Action == upgrade.Prepare {
		return !o.isWorkload() && !o.isRecord()
	}
	return o.isWorkload() && slices.Contains(step.Components, o.component())
}

// rehearse works out a step's writes as an apply would, from what the cluster was last told.
func (c *Client) rehearse(ctx context.Context, u *Upgrade, cfg *config.Cluster, step upgrade.Step) (*Plan, error) {
	before, err := u.objectsAt(cfg, u.record.State)
	if err != nil {
		return nil, err
	}
	after, err := u.objectsAt(cfg, step.State)
	if err != nil {
		return nil, err
	}
	p, stored := &Plan{}, byName(before)
	for _, o := range after {
		if !touches(step, o) {
			continue
		}
		seen, err := c.tryOut(ctx, o, stored[o.String()], false)
		if err != nil {
			return nil, fmt.Errorf("the API does not take %s: %w", o, o.discreet(err))
		}
		p.add(o, seen, u.overwrite)
	}
	// A step that is being resumed changes nothing in the configuration, and must still have its way.
	if !step.Lenient {
		p.refuseEdits()
	}
	return p, nil
}
