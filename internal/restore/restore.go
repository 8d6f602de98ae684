// Package restore turns a copy of etcd's database into a new cluster of one member, and reads and changes
// the Kubernetes objects in it with no API server. It opens no port.
package restore

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
)

// The one member of a restored etcd has these until it is moved. It never listens there.
const (
	memberName     = "restored"
	memberURL      = "https://127.0.0.1:2380"
	initialCluster = memberName + "=" + memberURL
)

// Origin describes a database as it was before it was restored.
type Origin struct {
	Revision int64 `json:"revision"`
	// Etcd is the minor version of the storage, such as 3.7. Releases before 3.6 do not record it.
	Etcd string `json:"etcd,omitempty"`
	Size int64  `json:"size"`
}

// Check restores a file that etcdctl could have saved into the embedded etcd, reads every object and decrypts
// every Secret with the keys in the file encryptionConfig. It leaves nothing in scratchDir.
func Check(ctx context.Context, db, encryptionConfig, scratchDir string) (_ Contents, err error) {
	keys, err := ReadKeys(encryptionConfig)
	if err != nil {
		return Contents{}, err
	}
	dir, err := os.MkdirTemp(scratchDir, "etcd-")
	if err != nil {
		return Contents{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	origin, err := Snapshot(db, dir)
	if err != nil {
		return Contents{}, err
	}
	server, err := Open(ctx, dir)
	if err != nil {
		return Contents{}, err
	}
	defer server.Close()
	store, err := NewStore(ctx, server, keys, "")
	if err != nil {
		return Contents{}, err
	}
	contents, err := store.Read(ctx)
	contents.Origin = origin
	return contents, err
}

// Snapshot makes dir, which must be empty or absent, the data directory of a new cluster that holds what the file holds.
func Snapshot(db, dir string) (Origin, error) {
	if err := checkSum(db); err != nil {
		return Origin{}, err
	}
	return found(db, dir)
}

// checkSum comes before etcd's own code, which may crash on a damaged database.
func checkSum(db string) error {
	file, err := os.Open(db)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// A snapshot is whole pages and then their hash.
	if info.Size()%512 != sha256.Size {
		return fmt.Errorf("%s is cut short, or is not an etcd snapshot: its %d bytes do not end with a checksum", db, info.Size())
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, file, info.Size()-sha256.Size); err != nil {
		return err
	}
	stored, err := io.ReadAll(file)
	if err == nil && !bytes.Equal(stored, sum.Sum(nil)) {
		err = fmt.Errorf("%s is damaged: its checksum does not match", db)
	}
	return err
}

// found trusts the database.
func found(db, dir string) (origin Origin, err error) {
	defer catch(&err)
	if origin, err = originOf(db); err != nil {
		return origin, fmt.Errorf("%s is not an etcd database: %w", db, err)
	}
	if err := NeedRoom(dir, Room(origin.Size)); err != nil {
		return origin, err
	}
	err = snapshot.NewV3(quiet()).Restore(snapshot.RestoreConfig{
		SnapshotPath: db, SkipHashCheck: true, OutputDataDir: dir,
		Name: memberName, PeerURLs: []string{memberURL}, InitialCluster: initialCluster,
		// The cluster's and the member's IDs follow from this, and must differ from all earlier ones.
		InitialClusterToken: rand.Text(),
		RevisionBump:        bump(origin.Revision, time.Now()), MarkCompacted: true,
	})
	if err != nil {
		return origin, fmt.Errorf("restore %s into %s: %w", filepath.Base(db), dir, err)
	}
	return origin, nil
}

// bump returns how far the revision must jump to pass every one that a client can have seen. A fixed jump would
// repeat revisions when one snapshot is restored twice, so it goes to the time in microseconds, which no etcd keeps up with.
func bump(revision int64, now time.Time) uint64 {
	const least, withWrongClock = 1_000_000, 1_000_000_000
	if jump := now.UnixMicro() - revision; jump >= least {
		return uint64(jump)
	}
	return withWrongClock
}

func originOf(db string) (origin Origin, err error) {
	file, err := bolt.Open(db, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return origin, err
	}
	defer file.Close()
	err = file.View(func(tx *bolt.Tx) error {
		keys := tx.Bucket(schema.Key.Name())
		if keys == nil || tx.Bucket(schema.Meta.Name()) == nil {
			return errors.New("it has no keys")
		}
		if last, _ := keys.Cursor().Last(); last != nil {
			origin.Revision = mvcc.BytesToRev(last).Main
		}
		if version := schema.ReadStorageVersionFromSnapshot(tx); version != nil {
			origin.Etcd = strings.TrimSuffix(version.String(), ".0")
		}
		origin.Size = tx.Size()
		return nil
	})
	return origin, err
}
