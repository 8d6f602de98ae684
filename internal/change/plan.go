package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
)

const finishEject = status.BeingEjected + "; finish that: bootstrap eject"

// Plan is all that an apply will do, worked out before it does any of it.
type Plan struct {
	Changes []Change `json:"changes"`
	// Refusals and Conflicts each stop the apply. --overwrite lifts the latter.
	Refusals  []string `json:"refusals"`
	Conflicts []Edit   `json:"conflicts"`
	// Kept are the edits that stay in place, and Overwritten those that are taken back.
	Kept        []Edit   `json:"kept"`
	Overwritten []Edit   `json:"overwritten"`
	Notes       []string `json:"notes"`
	// Warnings name what is left for the user to do.
	Warnings []string `json:"warnings,omitempty"`

	config *config.Cluster
	// writes change the cluster. records store the configuration, once that has worked.
	writes, records []write
	follow          []string
	kubelets        []string
	taints          []string
	zones           []zoning
	unused          []file
	front           front
	move            move
	retired         []manifest.Object
	outbound        outboundChange
	// upgrade is the record that the plan went by.
	upgrade upgrade.Record
}

// Change is one thing that differs.
type Change struct {
	Action string `json:"action"`
	Object string `json:"object"`
	Diff   string `json:"diff,omitempty"`
}

type write struct {
	object
	force bool
	// remove holds the fields of other managers that must go.
	remove *fieldpath.Set
}

func (p *Plan) refuse(format string, args ...any) {
	p.Refusals = append(p.Refusals, fmt.Sprintf(format, args...))
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// Err says why the plan must not be carried out, or is nil.
func (p *Plan) Err() error {
	if lines := p.objections(); lines != "" {
		return fmt.Errorf("refused, and nothing was changed\n  %s", lines)
	}
	return nil
}

func (p *Plan) objections() string {
	lines := slices.Clone(p.Refusals)
	for _, edit := range p.Conflicts {
		lines = append(lines, edit.String())
	}
	if len(p.Conflicts) > 0 {
		lines = append(lines, "put those edits into the configuration, or take the fields back with --overwrite")
	}
	return strings.Join(lines, "\n  ")
}

// Plan compares a configuration with the cluster. It changes nothing.
func (c *Client) Plan(ctx context.Context, running Running, wanted *config.Cluster, overwrite bool) (*Plan, error) {
	p := &Plan{config: wanted, Changes: []Change{}, Refusals: []string{}, Conflicts: []Edit{}, Kept: []Edit{}, Overwritten: []Edit{}, Notes: []string{}}
	baseline := running.Cluster
	if running.Lost != nil {
		p.note("%v; this one is checked against the DaemonSets alone", running.Lost)
		baseline = new(*wanted)
		baseline.KubernetesVersion = running.KubernetesVersion
	}
	if p.Refusals = append(p.Refusals, refuseSettings(baseline, wanted)...); len(p.Refusals) > 0 {
		return p, nil
	}
	cluster, err := c.gather(ctx)
	if err != nil {
		return nil, err
	}
	if cluster.Ejecting {
		p.refuse(finishEject)
		return p, nil
	}
	if p.upgrade, err = c.upgradeRecord(ctx); err != nil {
		return nil, err
	}
	running = p.keepUpgrade(running)
	wanted = p.config
	if running.Lost == nil {
		p.Notes = append(p.Notes, nodeNotes(running.Cluster, wanted)...)
	} else if p.Refusals = append(p.Refusals, refusePodRange(cluster, wanted)...); len(p.Refusals) > 0 {
		return p, nil
	}
	p.Notes = append(p.Notes, etcdNotes(wanted)...)
	if running.Lost == nil {
		p.planMove(cluster, running.Cluster)
	} else if cluster.ShapeKnown && !sameShape(cluster.Shape, placement.Of(wanted)) {
		p.refuse("etcd's shape cannot change while the stored configuration is lost; first apply a file with the etcd.placement and etcd.events that the cluster has")
	}
	p.planNetwork(running)
	builds := buildsOf(p.upgrade.State, Build(cluster))
	if build := builds.From; build != version.Version {
		p.note("the cluster runs Keelson %s, and keeps that image; this is %s", build, version.Version)
		p.checkBuild(build, c.level(ctx))
	}
	if len(p.Refusals) > 0 {
		return p, nil
	}
	objects, err := c.planObjects(ctx, p, running, builds, overwrite)
	if err != nil {
		return nil, err
	}
	p.Notes = append(p.Notes, heldUp(cluster, p.follow)...)
	p.planNodes(cluster, running)
	if err := c.planFront(ctx, p, running, cluster); err != nil {
		return nil, err
	}
	if err := c.planRetirement(ctx, p, objects); err != nil {
		return nil, err
	}
	secrets, configMaps, err := c.listFiles(ctx)
	if err != nil {
		return nil, err
	}
	p.checkDigests(running.Cluster, secrets)
	p.planDNS(ctx, running.Cluster, secrets, cluster)
	p.planSnapshots(running.Cluster, secrets)
	p.planOutbound(running.Cluster, secrets, configMaps, cluster)
	p.planFiles(secrets, configMaps, p.usedFiles(objects, cluster))
	p.refuseIfOnlyEdited()
	return p, nil
}

// level takes a cluster that publishes nothing for one of the first release.
func (c *Client) level(ctx context.Context) int {
	published, err := c.configMap(ctx, admission.InfoName)
	if err != nil {
		return 0
	}
	info, _ := admission.DecodeInfo(published)
	return info.Level
}

func (p *Plan) checkBuild(build string, level int) {
	info := admission.Info{Keelson: build, Level: level}
	if rebuild := p.upgrade.Rebuild; rebuild != nil {
		info.Level = min(info.Level, rebuild.Level)
	}
	p.Refusals = append(p.Refusals, refuseBeyond(info, p.config)...)
	if p.move.needed && p.move.to.ExternalEtcd && info.Level == 0 {
		p.refuse("a move to an external etcd needs a later Keelson on the nodes than their %s", build)
	}
}

// refuseIfOnlyEdited keeps an apply from reporting success when all that differs is an edit that it would leave.
// Beside other work, such as restoring a DaemonSet, that edit stops nothing.
func (p *Plan) refuseIfOnlyEdited() {
	if len(p.Changes)+len(p.kubelets) == 0 {
		p.refuseEdits()
	}
}

// refuseEdits makes a conflict of each changed field that would be kept.
func (p *Plan) refuseEdits() {
	p.Kept = slices.DeleteFunc(p.Kept, func(edit Edit) bool {
		if !edit.Added {
			p.Conflicts = append(p.Conflicts, edit)
		}
		return !edit.Added
	})
}
