package snapshot

import (
	"context"
	"errors"
	"os"
	"path"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/snapshotplan"
)

// keptUpgrades is how many snapshots Keep leaves on a node.
const keptUpgrades = 3

// Keep takes a snapshot that stays on the node, for a cluster that has no destination and so no key.
// It is not encrypted. Only root can read it, as with the keys and the data that lie on the same disk.
func (n Node) Keep(ctx context.Context, order Order) (snapshotplan.Saved, error) {
	dir := n.Root.Path(layout.Snapshots)
	var names []snapshotplan.Name
	entries, _ := os.ReadDir(dir) // writing will meet the same error
	for _, entry := range entries {
		if name, ours := snapshotplan.ParseName(entry.Name()); ours && name.Plain {
			names = append(names, name)
		} else if _, unfinished := durable.Unfinished(entry.Name()); unfinished {
			_ = durable.Remove(path.Join(dir, entry.Name()))
		}
	}
	archive, err := n.take(ctx, order, nil)
	if err != nil {
		return snapshotplan.Saved{}, err
	}
	defer archive.Close()
	name := archive.Name
	saved := snapshotplan.Saved{Name: name, Location: path.Join(layout.Snapshots, name.String()), OnNode: true}
	if saved.Size, err = durable.Create(n.Root.Path(saved.Location), archive); err != nil {
		return snapshotplan.Saved{}, err
	}
	series := snapshotplan.Series{Cluster: name.Cluster, ID: name.ID, Kind: name.Kind}
	for _, old := range series.Surplus(append(names, name), name, keptUpgrades) {
		err = errors.Join(err, durable.Remove(path.Join(dir, old.String())))
	}
	return saved, err
}
