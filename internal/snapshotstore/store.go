// Package snapshotstore keeps snapshots at a destination, and finds them there.
package snapshotstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/blob"
	"keelson.dev/keelson/internal/snapshot"
	"keelson.dev/keelson/internal/snapshotplan"
)

// abandonedAfter is when an unfinished snapshot of any kind is surely no longer being written.
const abandonedAfter = 24 * time.Hour

// Store is one destination.
type Store struct {
	Files blob.Store
	// Location is what people know it as.
	Location blob.Location
	// OnNode says that it is a directory of a master's.
	OnNode bool
}

// At makes no request.
func At(location blob.Location, options blob.Options) (Store, error) {
	files, err := blob.Open(location, options)
	return Store{Files: files, Location: location}, err
}

func (s Store) saved(name snapshotplan.Name, file string, size int64) snapshotplan.Saved {
	return snapshotplan.Saved{Name: name, Location: s.Location.Join(file).String(), OnNode: s.OnNode, Size: size}
}

// Save stores an archive as file, which Name.String should give if List is to find it.
func (s Store) Save(ctx context.Context, file string, archive *snapshot.Archive) (snapshotplan.Saved, error) {
	size, err := s.Files.Put(ctx, file, archive)
	if err != nil {
		return snapshotplan.Saved{}, err
	}
	// This only saves room, and takes a right that the key may lack.
	_ = s.Sweep(ctx, func(n snapshotplan.Name) bool { return n.ID == archive.ID && archive.Time.Sub(n.Time) > abandonedAfter })
	return s.saved(archive.Name, file, size), nil
}

// Sweep discards what is left of the snapshots that were never finished, and that are abandoned.
func (s Store) Sweep(ctx context.Context, abandoned func(snapshotplan.Name) bool) error {
	return s.Files.Sweep(ctx, func(file string) bool {
		name, ours := snapshotplan.ParseName(file)
		return ours && abandoned(name)
	})
}

// List returns the snapshots of every cluster, oldest first.
func (s Store) List(ctx context.Context) ([]snapshotplan.Saved, error) {
	objects, err := s.Files.List(ctx)
	if err != nil {
		return nil, err
	}
	found := []snapshotplan.Saved{}
	for _, object := range objects {
		if name, ours := snapshotplan.ParseName(object.Name); ours {
			found = append(found, s.saved(name, object.Name, object.Size))
		}
	}
	slices.SortFunc(found, func(a, b snapshotplan.Saved) int { return snapshotplan.Compare(a.Name, b.Name) })
	return found, nil
}

// Names returns those of the snapshots.
func Names(snapshots []snapshotplan.Saved) []snapshotplan.Name {
	names := make([]snapshotplan.Name, len(snapshots))
	for i, saved := range snapshots {
		names[i] = saved.Name
	}
	return names
}

// Prune deletes the oldest of a series until keep are left, provided that newest is there.
func (s Store) Prune(ctx context.Context, series snapshotplan.Series, newest snapshotplan.Name, keep int) error {
	found, err := s.List(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(series.Surplus(Names(found), newest, keep)) {
		if err := s.Files.Delete(ctx, name.String()); err != nil {
			return err
		}
	}
	return nil
}

// Open reads the file at source, or the newest snapshot if source is a destination. It returns which that was.
func Open(ctx context.Context, source blob.Location, options blob.Options) (io.ReadCloser, blob.Location, error) {
	if parent, file := source.Split(); file != "" {
		files, err := blob.Open(parent, options)
		if err != nil {
			return nil, source, err
		}
		content, err := files.Get(ctx, file)
		if err == nil {
			return content, source, nil
		}
		// A key may be confined to what lies under a prefix, and a server may have its own word for a directory.
		if named := strings.HasSuffix(file, snapshotplan.EncryptedSuffix); !errors.Is(err, fs.ErrNotExist) && (named || !source.Remote()) {
			return nil, source, err
		}
	}
	store, err := At(source, options)
	if err != nil {
		return nil, source, err
	}
	found, err := store.List(ctx)
	if err != nil {
		return nil, source, err
	}
	newest, err := newestOf(source, found)
	if err != nil {
		return nil, source, err
	}
	content, err := store.Files.Get(ctx, newest.String())
	return content, source.Join(newest.String()), err
}

// newestOf does not guess between clusters.
func newestOf(source blob.Location, found []snapshotplan.Saved) (snapshotplan.Name, error) {
	byCluster := map[string]string{}
	for _, saved := range found {
		byCluster[saved.Cluster+saved.ID] = saved.Location
	}
	switch len(byCluster) {
	case 0:
		return snapshotplan.Name{}, fmt.Errorf("there is no snapshot at %s\n  see what a destination holds: bootstrap snapshot list DEST", source)
	case 1:
		return found[len(found)-1].Name, nil
	}
	return snapshotplan.Name{}, fmt.Errorf("%s has snapshots of several clusters, or from before and after a recovery; name one, such as the newest of each:\n  %s",
		source, strings.Join(slices.Sorted(maps.Values(byCluster)), "\n  "))
}
