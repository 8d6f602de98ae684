package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"

	"keelson.dev/keelson/internal/wake"
)

// The parts of a data directory.
const (
	logDir   = "member/wal"
	database = "member/snap/db"
)

// Salvage is Snapshot for the data directory of a member, which it only reads. It keeps every entry of the member's
// log: the others may have acknowledged a write that this one had stored, and not yet heard to be committed.
// It returns the LastIndex of what it kept. The member may be running, as long as it is taking no writes.
func Salvage(ctx context.Context, dataDir, dir, scratchDir string) (_ Origin, last uint64, err error) {
	if !wal.Exist(filepath.Join(dataDir, logDir)) {
		return Origin{}, 0, fmt.Errorf("%s holds no etcd member's log", dataDir)
	}
	work, err := os.MkdirTemp(scratchDir, "member-")
	if err != nil {
		return Origin{}, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	if err := copyMember(ctx, dataDir, work); err != nil {
		return Origin{}, 0, err
	}
	if last, err = commitAll(filepath.Join(work, logDir)); err != nil {
		return Origin{}, 0, fmt.Errorf("the log in %s cannot be used: %w", dataDir, err)
	}
	if err := replay(ctx, work, last); err != nil {
		return Origin{}, 0, err
	}
	origin, err := found(filepath.Join(work, database), dir)
	return origin, last, err
}

// copyMember copies again if the database changed meanwhile, since half of each state is no database.
func copyMember(ctx context.Context, from, to string) error {
	for range 5 {
		before, err := os.Stat(filepath.Join(from, database))
		if err != nil {
			return err
		}
		if err := os.RemoveAll(filepath.Join(to, "member")); err != nil {
			return err
		}
		// The database goes first, so that the log is never behind it.
		for _, part := range []string{filepath.Dir(database), logDir} {
			if err := copyFiles(filepath.Join(from, part), filepath.Join(to, part), before.Size()); err != nil {
				return err
			}
		}
		after, err := os.Stat(filepath.Join(from, database))
		if err != nil || after.ModTime().Equal(before.ModTime()) {
			return err
		}
		if !wake.Pause(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("the member in %s keeps taking writes, so it has a quorum and needs no recovery\n  see what is wrong: bootstrap status", from)
}

func copyFiles(from, to string, databaseSize int64) error {
	entries, err := os.ReadDir(from)
	if err == nil {
		err = os.MkdirAll(to, 0o700)
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() || strings.Contains(entry.Name(), "tmp") {
			continue
		}
		info, err := entry.Info()
		if err == nil {
			err = NeedRoom(to, info.Size()+Room(databaseSize))
		}
		if err == nil {
			err = copyFile(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
		// A running member deletes the files that it no longer needs.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func lastSnapshot(dir string) (*walpb.Snapshot, error) {
	snapshots, err := wal.ValidSnapshotEntries(quiet(), dir)
	if err != nil || len(snapshots) == 0 {
		return &walpb.Snapshot{}, err
	}
	return snapshots[len(snapshots)-1], nil
}

// commitAll raises the commit index to the end of the log, and returns its LastIndex.
func commitAll(dir string) (last uint64, err error) {
	defer catch(&err)
	// A power cut may have torn the last record, which was then never acknowledged. Other damage shows below.
	wal.Repair(quiet(), dir)
	from, err := lastSnapshot(dir)
	if err != nil {
		return 0, err
	}
	log, err := wal.Open(quiet(), dir, from)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	_, state, entries, err := log.ReadAll()
	if err != nil || len(entries) == 0 {
		return 0, err
	}
	end := entries[len(entries)-1]
	state.Commit, state.Term = new(end.GetIndex()), new(max(state.GetTerm(), end.GetTerm()))
	return end.GetIndex(), log.Save(state, nil)
}

// LastIndex returns the index of the last entry in a member's log, or 0 if none follows its last snapshot.
func LastIndex(dataDir string) (last uint64, err error) {
	defer catch(&err)
	dir := filepath.Join(dataDir, logDir)
	from, err := lastSnapshot(dir)
	if err != nil {
		return 0, err
	}
	log, err := wal.OpenForRead(quiet(), dir, from)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	_, _, entries, err := log.ReadAll()
	if len(entries) == 0 {
		return 0, err
	}
	return entries[len(entries)-1].GetIndex(), err
}

// replay has etcd apply the committed entries to its database. That takes no leader, so it suits a learner too,
// and the old members cannot interfere: this one has no port, and no certificate.
func replay(ctx context.Context, dir string, last uint64) error {
	s, err := start(dir)
	if err != nil {
		return err
	}
	defer s.Close()
	for server := s.etcd.Server; server.AppliedIndex() < last; {
		select {
		case <-server.StopNotify():
			return fmt.Errorf("the member stopped at entry %d of %d, as one does that has been removed\n  recover from another member, or from a snapshot", server.AppliedIndex(), last)
		case <-ctx.Done():
			return fmt.Errorf("%w, replaying entry %d of %d", context.Cause(ctx), server.AppliedIndex(), last)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}
