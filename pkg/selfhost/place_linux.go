package selfhost

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/restore"
	"keelson.dev/keelson/internal/store"
)

// place stops what is left of the old control plane, moves its data aside, and moves the restored data in.
// The machine's workloads go on running. The kubelet stays stopped until it has its new settings.
func (r *recoverer) place(ctx context.Context) error {
	if !r.journal.isPlaced() {
		if err := r.commit(); err != nil {
			return err
		}
		if err := r.stopControlPlane(ctx); err != nil {
			return err
		}
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		if err := r.journal.setAside(); err != nil {
			return err
		}
		if err := durable.Rename(r.journal.member(), ownMember); err != nil {
			return err
		}
	}
	for _, dir := range r.journal.Report.Aside {
		r.progress.Note("what this machine had is in " + dir)
	}
	r.journal.Placed = true
	return journalFile.Write(r.journal)
}

const ownMember = layout.EtcdData + "/member"

// commit comes after the sync, since etcd leaves some of its directories unsynced.
func (r *recoverer) commit() error {
	if err := host.SyncFilesystem(r.journal.stage()); err != nil {
		return err
	}
	if err := journalFile.Write(r.journal); err != nil {
		return err
	}
	return sweep()
}

func (r *recoverer) stopControlPlane(ctx context.Context) error {
	if err := stopKubelet(ctx); err != nil {
		return err
	}
	return r.await(ctx, boardPace, func() (waitingFor string, _ error) {
		pods, err := r.runtime.Pods(ctx)
		if err != nil {
			return "the runtime: " + err.Error(), nil
		}
		var removing sync.WaitGroup
		defer removing.Wait()
		for _, pod := range slices.DeleteFunc(pods, func(pod cri.Pod) bool { return !isOneOf(pod, append(component.BootPath(), component.Controller)...) }) {
			waitingFor = "the runtime to remove pod " + pod.Name
			removing.Go(func() { _ = r.runtime.RemovePod(ctx, pod.ID) })
		}
		return waitingFor, nil
	})
}

// catchUp salvages again if the member, which is now at rest, has stored more since it was copied.
func (r *recoverer) catchUp(ctx context.Context) error {
	if r.options.Open != nil || !exists(ownMember) {
		return nil
	}
	if last, err := restore.LastIndex(layout.EtcdData); err == nil && last == r.journal.LastIndex {
		return nil
	}
	r.progress.Note("the member's log has grown since it was read, so it is read again")
	if err := r.prepare(ctx, journal{}); err != nil {
		return err
	}
	if err := r.follow(ctx); err != nil {
		return err
	}
	return r.commit()
}

// setAside can be repeated from any point. The static pods go first, so that a boot starts nothing on what is half moved,
// and the keys and the node's values last, since the data can be salvaged again only with them.
func (j journal) setAside() error {
	if err := j.copyFiles(); err != nil {
		return err
	}
	if err := removeBootPath(); err != nil {
		return err
	}
	for _, data := range []string{layout.EventsData, layout.EtcdData} {
		from, dir := filepath.Join(data, "member"), filepath.Join(data, layout.AsidePrefix+j.ID)
		if !exists(from) {
			continue
		}
		if err := durable.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := durable.Rename(from, filepath.Join(dir, "member")); err != nil {
			return err
		}
	}
	// An install keeps these if it finds them. It issues every certificate again that the new CA has not signed.
	stale := []string{layout.State, layout.PKI + "/etcd/*", layout.PKI + "/sa.*", credentials.EncryptionFile + "*"}
	for _, name := range component.BootPath() {
		stale = append(stale, filepath.Join(layout.Run, string(name)))
	}
	for _, pattern := range stale {
		found, _ := filepath.Glob(pattern)
		for _, path := range found {
			if err := durable.Remove(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFiles keeps all that it takes to read the old data, and to see what ran on it. Only a whole copy gets its name.
func (j journal) copyFiles() error {
	if !exists(layout.State) || exists(j.filesAside()) {
		return nil
	}
	partial := filepath.Join(j.material(), "aside")
	if err := durable.MkdirAll(partial, 0o700); err != nil {
		return err
	}
	for _, dir := range []string{layout.PKI, layout.Manifests, layout.State, layout.Records} {
		if err := copyTree(dir, filepath.Join(partial, dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return durable.Rename(partial, j.filesAside())
}

// removeBootPath leaves other pods' checkpoints, and the operator's own static pods.
func removeBootPath() error {
	keys, err := shelf.List()
	if err != nil {
		return err
	}
	// A manifest may have outlived its record.
	for _, dir := range []string{layout.Manifests, layout.InactiveManifests} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			namespace, name, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".yaml"), "_")
			keys = append(keys, store.Key{Namespace: namespace, Name: name})
		}
	}
	for _, key := range keys {
		if slices.ContainsFunc(component.BootPath(), func(name component.Name) bool {
			_, isCheckpoint := key.Revision(name)
			return isCheckpoint || key == temporaryKey(name)
		}) {
			if err := shelf.Remove(key); err != nil {
				return err
			}
		}
	}
	return nil
}
