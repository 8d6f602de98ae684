package selfhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/kubeadm"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/recovery"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// recoverer is one run of Recover. From the node's keys on, it is a start on data that is there already.
type recoverer struct {
	*starter
	options RecoverOptions
	// earlier is who the machine was, and is the zero value on a blank one.
	earlier nodestate.Node
	journal journal
	// unasked holds the ports that must be silent, until all else is checked.
	unasked []string
}

// Recover makes this machine the only master of a cluster that has lost its quorum for good, from a snapshot or from
// its own member's data. It changes nothing until it has decrypted every Secret, and deletes nothing that the
// machine had. A run that failed or was cut short is finished by another, which does not restore again.
func Recover(ctx context.Context, options RecoverOptions) (_ Recovered, err error) {
	// A dry run takes the lock too, since it restores into a directory of its own.
	o, end, err := begin(ctx, options.Progress, options.Timeout, false)
	if err != nil {
		return Recovered{}, err
	}
	defer end()
	// No failure is cured by a reset, which would delete what was moved aside.
	o.dryRun, o.worked = options.DryRun, true
	r := &recoverer{starter: &starter{operation: o}, options: options}
	made := slices.Concat(absent(recoveryDir), absent(layout.EtcdData))
	defer func() {
		err = errors.Join(err, sweep())
		removeEmpty(made)
	}()
	o.consent = func() error {
		if options.Confirm == nil || r.journal.isPlaced() {
			return nil
		}
		return options.Confirm(r.journal.Report)
	}
	err = r.runSteps(ctx, []step{
		{"Check the data, the keys and the host", r.check},
		{"Load the images", r.unlessDone(r.loadImages)},
		{"Put the data in place", r.unlessDone(r.place)},
		{"Install the node's keys and settings", r.unlessDone(r.install)},
		{"Open the embedded etcd", r.unlessDone(r.openEtcd)},
		{"Start the temporary control plane", r.unlessDone(r.fromData(func(ctx context.Context) error { return r.runTemporary(ctx, r.journal.Plan.Temporary) }))},
		{"Give the node its role", r.unlessDone(r.applyManifests)},
		{"Hand over to the DaemonSets", r.unlessDone(r.fromData(r.handOver))},
		{"Remove the temporary control plane", r.unlessDone(r.removeTemporary)},
		{"Verify the cluster", r.verify},
	})
	report := r.journal.Report
	report.Planned = r.result.Planned
	return report, err
}

func (r *recoverer) unlessDone(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if r.journal.Done {
			return nil
		}
		return run(ctx)
	}
}

// fromData is for the steps that fail if the data was saved in the middle of a bad change.
func (r *recoverer) fromData(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := run(ctx)
		if err != nil && !r.options.Overwrite && !errors.Is(err, context.Canceled) {
			err = fmt.Errorf("%w\n  if a DaemonSet in the data is at fault: %s", err, recovery.OverwriteAdvice)
		}
		return err
	}
}

// check leaves a journal in memory that the other steps can follow: an earlier run's, or a new one.
func (r *recoverer) check(ctx context.Context) (err error) {
	if r.programs, err = nodeimage.Find(); err != nil {
		return err
	}
	if err := refuseEjected(); err != nil {
		return err
	}
	last, err := journalFile.Read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w\n  to recover afresh, remove %s", err, recoveryDir)
	}
	if err := errors.Join(r.readClaim(), sweep()); err != nil {
		return err
	}
	if r.earlier = r.node; !r.claimed && !last.Done {
		// The machine is between two identities.
		r.earlier, r.claimed = last.Node, last.ID != ""
	}
	lists, _ := nodestate.EndpointsFile(root).Read() // a blank machine has none
	// A cluster that has grown since is no longer what that run left, and may have had another disaster.
	grown := last.isPlaced() && len(lists.Others(r.earlier)) > 0
	if file := last.chosen(r.request(), r.options.Again); file != "" && !grown && r.options.Reopen != nil {
		r.options.Open = func(ctx context.Context) (io.ReadCloser, string, error) {
			content, err := r.options.Reopen(ctx, file)
			if err != nil {
				err = fmt.Errorf("%w\n  the last recovery took %s; to take another, name it with --snapshot", err, file)
			}
			return content, file, err
		}
	}
	if last.Request != r.request() || r.options.Again || grown || !last.Done && !last.canResume() {
		last = journal{}
	}
	if last.canResume() {
		err = r.resume(ctx, last)
	} else {
		err = r.prepare(ctx, last)
	}
	if err != nil {
		return err
	}
	r.show()
	if err := r.follow(ctx); err != nil {
		return err
	}
	return r.lastSilence(ctx)
}

// refuseEjected finds what would run beside the recovered control plane, on its data and its ports.
func refuseEjected() error {
	files := []string{convert.UnitPath}
	for _, name := range component.BootPath() {
		files = append(files, kubeadm.ManifestPath(name))
	}
	if i := slices.IndexFunc(files, exists); i >= 0 {
		return fmt.Errorf("this machine has %s, so an eject has begun here, or kubeadm runs it"+
			"\n  recover on another machine, or finish an eject that is under way: bootstrap eject --yes", files[i])
	}
	return nil
}

func (r *recoverer) request() request {
	return request{Snapshot: r.options.Snapshot, Overwrite: r.options.Overwrite, NoFence: r.options.NoFence}
}

func (r *recoverer) resume(ctx context.Context, last journal) error {
	r.journal = last
	r.progress.Note("going on with the recovery " + last.ID + "; to restore afresh instead, add --again")
	asked := r.options.Node
	if asked.Name != "" && asked.Name != last.Node.Name || asked.Address.IsValid() && asked.Address != last.Node.Address {
		return &InputError{fmt.Errorf("that recovery makes this machine node %s at %s\n  leave out the node flags, or add --again", last.Node.Name, last.Node.Address)}
	}
	if image := last.Plan.Images[component.Checkpointer]; version.IsImage(image) && image != version.Image() {
		return fmt.Errorf("that recovery was begun by the bootstrap of %s\n  finish it with that one, or add --again", image)
	}
	if last.isPlaced() {
		return nil
	}
	return r.demandSilence(ctx, recovery.Ports(last.Plan.Searched), last.material())
}

// follow gives start's steps what the journal says.
func (r *recoverer) follow(ctx context.Context) error {
	j := r.journal
	cfg, err := config.Parse(render.ConfigMapName, []byte(j.Config))
	if err != nil {
		return err
	}
	if r.objects, err = recovery.Objects(cfg); err != nil {
		return err
	}
	r.keeps = func(object manifest.Object) bool { return j.Plan.Keeps(object, j.Request.Overwrite) }
	for _, name := range r.pulled() {
		settings := cfg.Components[string(name)]
		settings.Image = j.Plan.Images[name]
		cfg.Components[string(name)] = settings
	}
	if j.Plan.Dedicated {
		cfg.Etcd.Placement = config.Dedicated
	}
	r.assets, r.AssetDir = &render.Assets{Dir: j.material(), Config: cfg}, j.material()
	if r.node = j.Node; j.isPlaced() && r.earlier.Name != "" {
		r.node = r.earlier
	}
	return r.checkHost(ctx)
}

// pulled lists the components whose images come from a registry.
func (r *recoverer) pulled() []component.Name {
	return slices.DeleteFunc(component.BootPath(), func(name component.Name) bool {
		image := r.journal.Plan.Images[name]
		return image == "" || image == version.Image()
	})
}

// loadImages leaves the add-ons' to the kubelet: a recovery must not fail for want of one.
func (r *recoverer) loadImages(ctx context.Context) error {
	if err := r.installOutbound(ctx, r.journal.Plan.Outbound); err != nil {
		return err
	}
	var images []string
	for _, name := range r.pulled() {
		images = append(images, r.journal.Plan.Images[name])
	}
	_, err := nodeimage.Ensure(ctx, r.runtime, r.programs, images, r.assets.Config.Images.Registry, r.progress.Detail)
	return err
}

// verify also waits for what the other nodes read when they come back.
func (r *recoverer) verify(ctx context.Context) error {
	if err := r.connect(layout.AdminKubeconfig); err != nil {
		return err
	}
	var info admission.Info
	if err := r.awaitStanding(ctx, func(s standing) (string, error) {
		if own := roster.Find(s.servers, r.node.Name); own == nil || own.Member == nil || !own.Member.Voter {
			return "keelson-controller to list the node's etcd member" + askMaster, nil
		}
		var err error
		if info, err = r.published(ctx); err != nil || r.journal.Plan.Keelson != "" && info.Keelson == r.journal.Plan.Keelson && !r.journal.Done {
			return "keelson-controller to publish what nodes need to join" + askMaster, nil
		}
		return "", nil
	}); err != nil {
		return err
	}
	if err := r.awaitEvents(ctx, info.Shape); err != nil {
		return err
	}
	if err := r.verifyNode(ctx, nil); err != nil || r.journal.Done {
		return err
	}
	// The pods' manifests may hold values from Secrets.
	r.journal.Done, r.journal.Plan.Temporary, r.journal.Plan.Outbound = true, nil, outbound.Settings{}
	return journalFile.Write(r.journal)
}
