package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/daemon"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/podwatch"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/wake"
)

const mendEvery = time.Minute

// follower keeps the node's own files in step with the roster: it observes, asks role.Next, and makes that one change.
// It also mends them, so that no renewal can write a key back while it is being wiped.
type follower struct {
	*agent
	changed wake.Signal
	front   *front
	// own holds the Node, on a cluster in a cloud.
	own *podwatch.Mirror[*corev1.Node]

	mendedAt, zoneReadAt time.Time
	// reported is what the Node is known to say.
	reported *roster.Progress
}

func (f *follower) run(ctx context.Context) {
	f.mendedAt = time.Now()
	var trouble daemon.Trouble
	for {
		if time.Since(f.mendedAt) >= mendEvery {
			f.mendNode()
			f.renewServing(ctx)
			f.mendedAt = time.Now()
		}
		f.front.followNames()
		f.followCloud(ctx)
		step, err := f.pass(ctx)
		if trouble.IsNew(ctx, err) {
			slog.Error("cannot follow the roster", "step", step.Why, "error", err)
		}
		pause := mendEvery
		switch {
		case err != nil && ctx.Err() == nil:
			pause = time.Second
		case step.Action != role.Wait:
			slog.Info(step.Why)
			pause = 0
		case step.Why != "":
			pause = 100 * time.Millisecond
		case step.Problem != "" || f.joining():
			pause = 2 * time.Second
		}
		if !f.changed.Wait(ctx, pause) {
			return
		}
	}
}

func (f *follower) pass(ctx context.Context) (role.Step, error) {
	node, err := nodestate.NodeFile(f.root).Read()
	if err != nil {
		return role.Step{}, err
	}
	if node, err = f.followZone(ctx, node); err != nil {
		return role.Step{}, err
	}
	observed := f.observe(node, f.listedServers())
	// The lists come first, so that a new role's programs find their servers.
	listErr := errors.Join(f.followEndpoints(ctx, observed), f.catchUp(observed))
	lists, _ := nodestate.EndpointsFile(f.root).Read()
	observed.Voters = lists.Etcd
	step := role.Next(observed)
	progress := role.Progress(observed, step)
	if errors.Is(listErr, errEtcdEndpoint) && progress.Problem == "" {
		progress.Problem = listErr.Error()
	}
	if err = f.take(ctx, observed, step); err != nil {
		progress.Problem = fmt.Sprintf("%s: %v", step.Why, err)
	}
	if len(observed.Servers) == 0 || step.Action != role.Wait && err == nil {
		return step, errors.Join(err, listErr)
	}
	return step, errors.Join(err, listErr, f.report(ctx, progress, step.Why == "" && f.joining()))
}

func (f *follower) observe(node nodestate.Node, servers []roster.Server) role.Observed {
	server := f.store.Pod(store.BootPathKey(component.APIServer, board.Of(f.root, component.APIServer).View().Ledger.Proven))
	return role.Observed{
		Node: node, Servers: servers, HoldsKeys: credentials.HoldsKeys(f.root),
		Etcd: f.member(component.Etcd), Events: f.member(component.Events), External: server != nil && checkpoint.UsesExternalEtcd(server),
		Boots: node.IsServer() && !slices.ContainsFunc(component.BootPath(), func(name component.Name) bool {
			return name != component.Events && node.Runs(name) && board.Of(f.root, name).View().Ledger.Proven == ""
		}),
	}
}

func (f *follower) member(name component.Name) role.Member {
	view := board.Of(f.root, name).View()
	logs, _ := filepath.Glob(host.Resolve(f.hostRoot, memberData(name)) + "/wal/*.wal")
	return role.Member{HasData: f.hasData(name), HasLog: len(logs) > 0, Runs: view.Holder().Alive, Boots: view.Holder().Phase == baton.Ready && view.StandsBy(view.Ledger.Proven)}
}

func memberData(name component.Name) string { return name.Etcd().Data + "/member" }

// hasData looks through the host's root, since the directory may have been replaced after it was mounted.
func (f *follower) hasData(name component.Name) bool {
	_, err := os.Lstat(host.Resolve(f.hostRoot, memberData(name)))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f *follower) joining() bool {
	own := roster.Find(f.listedServers(), f.node)
	return own != nil && own.Phase == roster.Joining
}

func (f *follower) take(ctx context.Context, o role.Observed, step role.Step) error {
	var err error
	switch step.Action {
	case role.Wait:
		return nil
	case role.Wipe:
		// What an upgrade or a recovery has kept holds the keys too. It goes first, since a node with no keys is not wiped again.
		copies, _ := filepath.Glob(f.root.Path(layout.Lib, layout.AsidePrefix+"*"))
		for _, dir := range append(copies, f.root.Path(layout.Lib, "recovery"), f.root.Path(layout.Snapshots)) {
			if err := durable.Remove(dir); err != nil {
				return err
			}
		}
		return credentials.Wipe(f.root, o.Node)
	case role.Unseal:
		if err = f.canLeaveEndpoint(ctx, o); err != nil {
			return err
		}
		if err = credentials.Unseal(f.root, o.Node, roster.Find(o.Servers, f.node).Sealed); err == nil {
			_, err = credentials.Ensure(f.root, step.Node, time.Now())
		}
	case role.Sync:
		err = host.SyncFilesystem(host.Resolve(f.hostRoot, step.Of.Etcd().Data))
	case role.Release:
		err = f.confirm(ctx, o.Node, step)
	case role.Erase:
		if err = durable.Remove(f.root.Path(memberData(step.Of))); err == nil && f.hasData(step.Of) {
			err = fmt.Errorf("the checkpointer cannot reach %s; delete it on the node", memberData(step.Of))
		}
	case role.Record:
	}
	if err != nil {
		return err
	}
	return f.record(o.Node, step.Node)
}

// record writes the node's values, unless `bootstrap` has changed them since they were observed.
func (f *follower) record(observed, next nodestate.Node) error {
	file := nodestate.NodeFile(f.root)
	if now, err := file.Read(); err != nil || now.Address != observed.Address {
		return err
	}
	err := file.Write(next)
	for _, name := range component.BootPath() {
		err = errors.Join(err, board.Of(f.root, name).Wake())
	}
	return err
}
