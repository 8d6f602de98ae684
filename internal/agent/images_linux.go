package agent

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/store"
	"keelson.dev/keelson/internal/version"
)

const discardTimeout = 30 * time.Second

var errImagesUnchecked = errors.New("the images of an earlier boot's trial are yet to be checked")

// pulls records the images that the kubelet has to pull for a trial. Until they are synced, a power cut
// leaves them looking present with empty files, so a record from another boot condemns them.
type pulls struct {
	Boot   string   `json:"boot"`
	Absent []string `json:"absent"`
	// Present holds the IDs of the images that were there. A pull may only give one of them another name.
	Present []string `json:"present"`
}

func (k *keeper) pullsFile() nodestate.File[pulls] {
	return nodestate.File[pulls](k.root.Path(layout.Lib, "trial-images", string(k.name), "images.json"))
}

func (k *keeper) forgetPulls() error { return durable.Remove(path.Dir(string(k.pullsFile()))) }

func (k *keeper) imagesOf(name component.Name, revision string) []string {
	if pod := k.store.Pod(store.BootPathKey(name, revision)); pod != nil {
		return checkpoint.Images(pod)
	}
	return nil
}

// expectImages records which of a new trial's images are absent, and syncs the others.
func (k *keeper) expectImages(ctx context.Context, trial string) error {
	if _, err := k.pullsFile().Read(); err == nil {
		// An earlier trial's images are about to count as present.
		if err := k.settleImages(ctx); err != nil {
			return err
		}
	}
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	held, err := k.runtime.Images(asking)
	if err != nil {
		return err
	}
	var record pulls
	for _, image := range held {
		record.Present = append(record.Present, image.ID)
	}
	for _, name := range k.imagesOf(k.name, trial) {
		present, err := k.runtime.HasImage(asking, name)
		if err != nil {
			return err
		}
		// No registry could give the node image back.
		if !present && !version.IsImage(name) {
			record.Absent = append(record.Absent, name)
		}
	}
	if len(record.Absent) > 0 {
		if record.Boot, err = host.BootID(); err != nil {
			return err
		}
		if err := k.pullsFile().Write(record); err != nil {
			return err
		}
	}
	return k.syncImages(ctx)
}

// settleImages syncs what has been pulled, and only then drops the record.
func (k *keeper) settleImages(ctx context.Context) error {
	if !k.imagesChecked {
		return errImagesUnchecked
	}
	if err := k.syncImages(ctx); err != nil {
		return err
	}
	return k.forgetPulls()
}

// checkImages acts, once, on a record from another boot.
func (k *keeper) checkImages(ctx context.Context) (err error) {
	if k.imagesChecked {
		return nil
	}
	defer func() { k.imagesChecked = err == nil }()
	record, err := k.pullsFile().Read()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		k.log.Warn("dropping the record of a trial's images", "error", err)
		return k.forgetPulls()
	}
	boot, err := host.BootID()
	if err != nil || boot == record.Boot {
		return err
	}
	// Whatever has been granted was synced first, and a boot may depend on it.
	var synced []string
	for _, name := range component.BootPath() {
		ledger := board.Of(k.root, name).View().Ledger
		synced = slices.Concat(synced, k.imagesOf(name, ledger.Proven), k.imagesOf(name, ledger.Retired))
		if ledger.Granted {
			synced = append(synced, k.imagesOf(name, ledger.Trial)...)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, discardTimeout)
	defer cancel()
	k.log.Warn("discarding images that were pulled and not synced before this boot", "images", record.Absent)
	if err := record.discard(ctx, k.runtime, synced); err != nil {
		return err
	}
	if ledger := k.board.View().Ledger; ledger.Trial == "" || ledger.Granted {
		return k.forgetPulls()
	}
	// The kubelet pulls them again, and the power may fail again.
	record.Boot = boot
	return k.pullsFile().Write(record)
}

// imageRemover is the part of cri.Client that discard uses.
type imageRemover interface {
	Image(ctx context.Context, name string) (cri.Image, bool, error)
	RemoveImage(ctx context.Context, name string) error
	Pods(ctx context.Context) ([]cri.Pod, error)
	RemovePod(ctx context.Context, id string) error
}

// discard removes the images that were absent, with the pods that would keep their layers alive.
// It goes by ID, because the runtime removes an image under all its names.
func (p pulls) discard(ctx context.Context, runtime imageRemover, synced []string) error {
	keep := slices.Clone(p.Present)
	for _, name := range synced {
		image, _, err := runtime.Image(ctx, name)
		if err != nil {
			return err
		}
		keep = append(keep, image.ID)
	}
	for _, name := range p.Absent {
		image, found, err := runtime.Image(ctx, name)
		if err != nil {
			return err
		}
		if !found || slices.Contains(keep, image.ID) {
			continue
		}
		pods, err := runtime.Pods(ctx)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if slices.ContainsFunc(pod.Containers, func(c cri.Container) bool { return c.Image == name || c.Image == image.ID }) {
				if err := runtime.RemovePod(ctx, pod.ID); err != nil {
					return err
				}
			}
		}
		if err := runtime.RemoveImage(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
